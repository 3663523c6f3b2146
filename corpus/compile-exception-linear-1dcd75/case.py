import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(2, 1)

    def forward(self, x, y):
        a = self.linear(x)
        b = bool(y)
        a.add_(2)
        return (a, b)


def get_inputs():
    return [torch.randn(2), torch.randn(1)]


if __name__ == "__main__":

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    torch.manual_seed(0)
    eager = Model().eval()
    print("eager:", run(eager))
    torch.manual_seed(0)
    model = Model().eval()
    model = torch.compile(model, backend='aot_eager_decomp_partition')
    print("compile:backend=aot_eager_decomp_partition:", run(model))
