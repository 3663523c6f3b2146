import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(1, 2)

    def forward(self, x):
        x.add_(2)
        return self.linear(x)


def get_inputs():
    return [torch.randn(1)]


if __name__ == "__main__":
    from torch.utils.mobile_optimizer import optimize_for_mobile

    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.script = torch.jit._script.script
    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    torch.manual_seed(0)
    eager = Model().eval()
    torch.manual_seed(0)
    model = Model().eval()
    model = torch.jit.script(model)
    model = optimize_for_mobile(model)
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("script+mobile:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
