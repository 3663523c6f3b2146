import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv2d(1, 1, 1)

    def forward(self, x):
        return self.conv(x).sigmoid()


def get_inputs():
    return [torch.tensor([[[[float("nan")]]]])]


if __name__ == "__main__":
    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.script = torch.jit._script.script
        torch.jit.optimize_for_inference = torch.jit._freeze.optimize_for_inference
    def run(model):
        return model(*get_inputs())

    torch.manual_seed(0)
    eager = Model().eval()
    torch.manual_seed(0)
    model = Model().eval()
    model = torch.jit.script(model)
    model = torch.jit.optimize_for_inference(model)
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("script+optimize:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
