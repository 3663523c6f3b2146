import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        x[0] &= y
        return x


def get_inputs():
    return [torch.randint(1, 4, (2, 2, 2, 2)), torch.randint(1, 4, (2, 2, 2))]


if __name__ == "__main__":
    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.script = torch.jit._script.script

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    eager = Model().eval()
    model = Model().eval()
    model = torch.jit.script(model)
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("script:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
