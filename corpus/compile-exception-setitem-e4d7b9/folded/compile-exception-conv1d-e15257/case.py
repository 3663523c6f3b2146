import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("state", torch.randn(2, 2))
        self.value = self.state.detach()
        self.conv = torch.nn.Conv1d(2, 2, 2)

    def forward(self, x):
        self.value.add_(2)
        return (self.state + 1, self.conv(x))


def get_inputs():
    return [torch.randn(2, 2)]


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
