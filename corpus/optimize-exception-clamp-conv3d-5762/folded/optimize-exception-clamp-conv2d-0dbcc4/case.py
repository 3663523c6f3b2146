import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv2d(2, 2, 2)

    def forward(self, x):
        return torch.clamp(self.conv(x), max=1)


def get_inputs():
    return [torch.randn(2, 2, 2, 2)]


if __name__ == "__main__":
    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.script = torch.jit._script.script
        torch.jit.optimize_for_inference = torch.jit._freeze.optimize_for_inference
    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    torch.manual_seed(0)
    eager = Model().eval()
    print("eager:", run(eager))
    torch.manual_seed(0)
    model = Model().eval()
    model = torch.jit.script(model)
    model = torch.jit.optimize_for_inference(model)
    print("script+optimize:", run(model))
