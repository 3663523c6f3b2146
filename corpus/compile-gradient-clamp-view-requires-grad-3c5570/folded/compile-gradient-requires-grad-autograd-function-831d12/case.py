import torch


class Custom(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x):
        return x * 2 * 0.5

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(inputs[0])

    @staticmethod
    def backward(ctx, grad):
        return ctx.saved_tensors


def inner(x):
    return Custom.apply(x)


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.func.vmap(inner)(x)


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
    print("compiled:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
