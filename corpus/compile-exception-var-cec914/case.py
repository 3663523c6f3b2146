import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.var(x, [-4], correction=2)


def get_inputs():
    return [torch.randn(2, 1, 2, 2, requires_grad=True)]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    compiled = torch.compile(model, dynamic=True, backend='aot_eager')
    actual = compiled(*args)
    print("eager:", expected)
    print("converted:", actual)
