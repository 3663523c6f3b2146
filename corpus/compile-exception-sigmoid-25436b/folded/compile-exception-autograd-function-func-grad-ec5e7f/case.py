import torch


class Custom(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x):
        return (1 + x) * 2.0

    @staticmethod
    def setup_context(ctx, inputs, output):
        pass

    @staticmethod
    def backward(ctx, grad):
        return grad


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.func.vmap(torch.func.grad(lambda t: (Custom.apply(t) * t).sum()))(x)


def get_inputs():
    return [torch.randn(2)]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    compiled = torch.compile(model, backend='eager')
    actual = compiled(*args)
    print("eager:", expected)
    print("converted:", actual)
