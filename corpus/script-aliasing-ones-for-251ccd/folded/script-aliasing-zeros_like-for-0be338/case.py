import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        a = torch.zeros_like(x)
        b = torch.zeros_like(x)
        for i in range(3):
            a, b, y = (y, a, b)
        return (a, b)


def get_inputs():
    return [torch.randn(1), torch.randn(1)]


if __name__ == "__main__":
    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.script = torch.jit._script.script

    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    torchscript_model = torch.jit.script(model)
    actual = torchscript_model(*args)
    shared_in_eager = expected[1].untyped_storage().data_ptr() == expected[0].untyped_storage().data_ptr()
    shared = actual[1].untyped_storage().data_ptr() == actual[0].untyped_storage().data_ptr()
    assert shared == shared_in_eager, f"shared memory: {shared}, in eager: {shared_in_eager}"
