import torch


class Model(torch.nn.Module):
    def forward(self, x, y, z):
        x.add_(z)
        return y


def get_inputs():
    base = torch.randn(4, 3)
    return [base[1:], base[:-1], torch.randn(3, 3, requires_grad=True)]


if __name__ == "__main__":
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
