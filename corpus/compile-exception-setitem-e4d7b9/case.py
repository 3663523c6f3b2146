import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("state", torch.randn(2, 2))
        self.register_buffer("tied", self.state.detach())
        self.weight = torch.nn.Parameter(torch.randn(2, 2))

    def forward(self, x, y):
        self.tied += x
        y[..., 0] = self.weight
        return self.state + 0.5


def get_inputs():
    return [torch.randn(2, 1), torch.randn(2, 2, 1)]


if __name__ == "__main__":

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    torch.manual_seed(0)
    eager = Model().eval()
    print("eager:", run(eager))
    torch.manual_seed(0)
    model = Model().eval()
    model = torch.compile(model, backend='aot_eager')
    print("compile:backend=aot_eager:", run(model))
