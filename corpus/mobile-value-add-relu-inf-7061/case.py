import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.relu = torch.nn.ReLU()

    def forward(self, x):
        return self.relu(torch.add(x, x))


def get_inputs():
    return [torch.full((7,), float("inf"))]


if __name__ == "__main__":
    from torch.utils.mobile_optimizer import optimize_for_mobile

    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.script = torch.jit._script.script
    def run(model):
        return model(*get_inputs())

    eager = Model().eval()
    model = Model().eval()
    model = torch.jit.script(model)
    model = optimize_for_mobile(model)
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("script+mobile:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
