import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(1))

    def forward(self, x, y):
        x *= self.weight
        return y


def get_inputs():
    base = torch.randn(4, 2)
    return [base[1], base[:, 1]]


if __name__ == "__main__":
    torch.manual_seed(0)
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    compiled = torch.compile(model, backend='eager')
    torch.manual_seed(1)
    args = tuple(get_inputs())
    actual = compiled(*args)
    print("eager:", expected)
    print("converted:", actual)
