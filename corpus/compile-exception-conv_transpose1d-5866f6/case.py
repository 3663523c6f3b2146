import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = torch.nn.ConvTranspose1d(2, 2, 1, output_padding=1, stride=2, padding=1)

    def forward(self, x):
        return self.conv(x)


def get_inputs():
    return [torch.randn(2, 2, 1)]


if __name__ == "__main__":

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    torch.manual_seed(0)
    eager = Model().eval()
    print("eager:", run(eager))
    torch.manual_seed(0)
    model = Model().eval()
    model = torch.compile(model, backend='eager')
    print("compile:backend=eager:", run(model))
