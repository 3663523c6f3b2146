import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(2, 2)

    def forward(self, x):
        return (self.linear(x), torch.tensor(2.0), torch.tensor(2.0))


def get_inputs():
    return [torch.randn(2)]


if __name__ == "__main__":
    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.script = torch.jit._script.script

    torch.manual_seed(0)
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    torchscript_model = torch.jit.script(model)
    for _ in range(2):
        actual = torchscript_model(*args)
    shared_in_eager = expected[2].untyped_storage().data_ptr() == expected[1].untyped_storage().data_ptr()
    shared = actual[2].untyped_storage().data_ptr() == actual[1].untyped_storage().data_ptr()
    assert shared == shared_in_eager, f"shared memory: {shared}, in eager: {shared_in_eager}"
