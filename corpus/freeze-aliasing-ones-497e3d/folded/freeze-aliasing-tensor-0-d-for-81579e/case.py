import torch


class Model(torch.nn.Module):
    def forward(self, x):
        a = torch.tensor(2.0)
        b = torch.tensor(2.0)
        c = torch.tensor(2.0)
        for i in range(0, 5):
            a = a.max()
            a, b, c = (b, c, a)
        a.add_(x)
        return (b, c, a)


def get_inputs():
    return [torch.randn(())]


if __name__ == "__main__":
    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.script = torch.jit._script.script
        torch.jit.freeze = torch.jit._freeze.freeze

    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    torchscript_model = torch.jit.script(model)
    torchscript_model = torch.jit.freeze(torchscript_model)
    actual = torchscript_model(*args)
    shared_in_eager = expected[1].untyped_storage().data_ptr() == expected[0].untyped_storage().data_ptr()
    shared = actual[1].untyped_storage().data_ptr() == actual[0].untyped_storage().data_ptr()
    assert shared == shared_in_eager, f"shared memory: {shared}, in eager: {shared_in_eager}"
