import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(1, 2)

    def forward(self, x, y):
        a = self.linear(torch.bmm(y, x))
        a.add_(2)
        return a


def get_inputs():
    return [torch.randn(2, 2, 1), torch.randn(2, 1, 2)]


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
    print("eager:", expected)
    print("converted:", actual)
