import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(2))

    def forward(self, x, y, z):
        x.addcmul_(y, self.weight)
        return z


def get_inputs():
    base = torch.randn(2)
    return [base, torch.randn(2), base[1]]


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
