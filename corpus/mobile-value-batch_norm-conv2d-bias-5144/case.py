import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv2d(1, 2, 1, bias=False)
        self.norm = torch.nn.BatchNorm2d(2)
        self.norm.running_mean.normal_()

    def forward(self, x):
        return self.norm(self.conv(x))


def get_inputs():
    return [torch.randn(2, 1, 1, 2)]


if __name__ == "__main__":
    from torch.utils.mobile_optimizer import optimize_for_mobile

    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.trace = torch.jit._trace.trace
    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    torch.manual_seed(0)
    eager = Model().eval()
    torch.manual_seed(0)
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    model = torch.jit.trace(model, args, check_trace=False)
    model = optimize_for_mobile(model)
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("trace+mobile:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
