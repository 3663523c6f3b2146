import torch


class Model(torch.nn.Module):
    def forward(self, x):
        a = torch.full([1, x.size(1)], -3)
        b = torch.full([1, x.size(1)], -3)
        return (a + 2, torch.full([1, x.size(1)], -3), b)


def get_inputs():
    return [torch.randn(1, 1)]


if __name__ == "__main__":
    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.script = torch.jit._script.script

    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    torchscript_model = torch.jit.script(model)
    actual = torchscript_model(*args)
    shared_in_eager = expected[2].untyped_storage().data_ptr() == expected[1].untyped_storage().data_ptr()
    shared = actual[2].untyped_storage().data_ptr() == actual[1].untyped_storage().data_ptr()
    assert shared == shared_in_eager, f"shared memory: {shared}, in eager: {shared_in_eager}"
