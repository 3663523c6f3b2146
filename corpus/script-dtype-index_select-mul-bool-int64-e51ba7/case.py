import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        return (y * 1).index_select(0, x)


def get_inputs():
    return [torch.tensor([2, 3, 2, 3]), torch.tensor([True, True, True, True])]


if __name__ == "__main__":
    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.script = torch.jit._script.script

    model = Model().eval()
    args = tuple(get_inputs())
    expected = model(*args)
    torchscript_model = torch.jit.script(model)
    actual = torchscript_model(*args)
    print("eager:", expected)
    print("converted:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
