import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv2d(1, 1, 1)
        self.pool = torch.nn.MaxPool2d(1)

    def forward(self, x, y, z):
        a = self.pool(self.conv(z))
        return (torch.relu(a), x + y, a)


def get_inputs():
    return [torch.randn(1), torch.randn(1, 1, requires_grad=True), torch.randn(1, 1, 1, 1)]


if __name__ == "__main__":
    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.script = torch.jit._script.script
        torch.jit.optimize_for_inference = torch.jit._freeze.optimize_for_inference
    def run(model):
        for _ in range(3):
            torch.manual_seed(1)
            args = get_inputs()
            output = model(*args)
        return output

    torch.manual_seed(0)
    eager = Model().eval()
    print("eager:", run(eager))
    torch.manual_seed(0)
    model = Model().eval()
    model = torch.jit.script(model)
    model = torch.jit.optimize_for_inference(model)
    print("script+optimize:", run(model))
