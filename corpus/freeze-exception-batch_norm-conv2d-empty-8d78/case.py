import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv2d(0, 1, 2)
        self.norm = torch.nn.BatchNorm2d(0, affine=False)

    def forward(self, x):
        return self.norm(self.conv(x))


def get_inputs():
    return [torch.zeros(2, 0, 2, 2)]


if __name__ == "__main__":
    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.script = torch.jit._script.script
        torch.jit.freeze = torch.jit._freeze.freeze
    def run(model):
        return model(*get_inputs())

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    model = torch.jit.script(model)
    model = torch.jit.freeze(model)
    print("script+freeze:", run(model))
