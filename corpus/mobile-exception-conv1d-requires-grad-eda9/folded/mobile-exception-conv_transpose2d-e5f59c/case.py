import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = torch.nn.ConvTranspose2d(2, 1, 2)

    def forward(self, x):
        return self.conv(x)


def get_inputs():
    return [torch.randn(1, 2, 2, 2, requires_grad=True)]


if __name__ == "__main__":
    from torch.utils.mobile_optimizer import optimize_for_mobile

    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.script = torch.jit._script.script

    torch.manual_seed(0)
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    torchscript_model = torch.jit.script(model)
    torchscript_model = optimize_for_mobile(torchscript_model)
    actual = torchscript_model(*args)
    print("eager:", expected)
    print("converted:", actual)
