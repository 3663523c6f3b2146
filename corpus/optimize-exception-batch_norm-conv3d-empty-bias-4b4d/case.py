import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv3d(2, 2, 2, stride=2, bias=False, groups=2)
        self.conv2 = torch.nn.Conv3d(2, 2, 2, stride=2, bias=False, groups=2)
        self.conv2.weight = self.conv.weight
        self.norm = torch.nn.BatchNorm3d(2)

    def forward(self, x):
        return (self.conv(x), self.norm(self.conv2(x)))


def get_inputs():
    return [torch.zeros(0, 2, 2, 2, 2)]


if __name__ == "__main__":
    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.script = torch.jit._script.script
        torch.jit.optimize_for_inference = torch.jit._freeze.optimize_for_inference
    def run(model):
        return model(*get_inputs())

    torch.manual_seed(0)
    eager = Model().eval()
    print("eager:", run(eager))
    torch.manual_seed(0)
    model = Model().eval()
    model = torch.jit.script(model)
    model = torch.jit.optimize_for_inference(model)
    print("script+optimize:", run(model))
