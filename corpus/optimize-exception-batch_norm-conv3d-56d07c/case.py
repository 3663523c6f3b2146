import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv3d(2, 2, 2)
        self.relu = torch.nn.ReLU()
        self.norm = torch.nn.BatchNorm3d(2, affine=False)

    def forward(self, x):
        return self.norm(self.relu(self.conv(x)))


def get_inputs():
    return [torch.randn(1, 2, 2, 2, 2)]


if __name__ == "__main__":
    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.script = torch.jit._script.script
        torch.jit.optimize_for_inference = torch.jit._freeze.optimize_for_inference

    torch.manual_seed(0)
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    torchscript_model = torch.jit.script(model)
    torchscript_model = torch.jit.optimize_for_inference(torchscript_model)
    actual = torchscript_model(*args)
    print("eager:", expected)
    print("converted:", actual)
