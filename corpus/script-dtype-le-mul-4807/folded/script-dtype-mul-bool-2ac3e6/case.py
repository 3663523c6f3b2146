import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return 1 * torch.zeros_like(x)


def get_inputs():
    return [torch.tensor([False])]


if __name__ == "__main__":
    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.script = torch.jit._script.script
    def run(model):
        return model(*get_inputs())

    eager = Model().eval()
    model = Model().eval()
    model = torch.jit.script(model)
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("script:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
