import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        return (x + 2, torch.add(y + 2, torch.zeros(())))


def get_inputs():
    return [torch.randn(2, requires_grad=True), torch.tensor(0.0, dtype=torch.bfloat16)]


if __name__ == "__main__":
    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.script = torch.jit._script.script
    def run(model):
        for _ in range(3):
            torch.manual_seed(1)
            args = get_inputs()
            output = model(*args)
        return output

    eager = Model().eval()
    model = Model().eval()
    model = torch.jit.script(model)
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("script:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
