import torch


class Custom(torch.autograd.Function):
    @staticmethod
    def forward(x):
        return x

    @staticmethod
    def setup_context(ctx, inputs, output):
        pass

    @staticmethod
    def backward(ctx, grad):
        return grad + 2


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.func.grad(lambda t: (Custom.apply(t) * t).sum())(x)


def get_inputs():
    return [torch.randn(2, requires_grad=True)]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    (expected,) = torch.autograd.grad(model(*args).sum(), args[0])
    compiled = torch.compile(model, backend='eager')
    (actual,) = torch.autograd.grad(compiled(*args).sum(), args[0])
    print("eager:", expected)
    print("converted:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
