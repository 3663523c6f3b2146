import torch


class Model(torch.nn.Module):
    def forward(self, x):
        a = torch.ones([1, 3])
        b = torch.ones([1, 3])
        c = torch.ones([1, 3])
        for i in range(0, 5, 2):
            a = torch.nn.functional.hardsigmoid(a)
            a, b, c = (c, a, b)
        d = torch.nn.functional.avg_pool1d(a, 1, stride=2)
        d.add_(x)
        return (c, d, torch.nn.functional.hardtanh(b))


def get_inputs():
    return [torch.randn(2)]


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
    shared_in_eager = expected[2].untyped_storage().data_ptr() == expected[0].untyped_storage().data_ptr()
    shared = actual[2].untyped_storage().data_ptr() == actual[0].untyped_storage().data_ptr()
    assert shared == shared_in_eager, f"shared memory: {shared}, in eager: {shared_in_eager}"
