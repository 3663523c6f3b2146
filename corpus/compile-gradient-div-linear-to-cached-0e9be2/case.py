import functools
import torch


class Lazy:
    def __init__(self, value):
        self.value = value

    @functools.cached_property
    def result(self):
        return self.value


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(2, 2)

    def forward(self, x, y, z):
        a = self.linear(x)
        b = Lazy(a / z)
        return y.type_as(b.result) + a


def get_inputs():
    return [torch.randn(2, 2, 2), torch.randn(2, 2, 2), torch.zeros((2, 2, 2))]


if __name__ == "__main__":
    import torch.utils._pytree as pytree

    def run(model):
        torch.manual_seed(1)
        args = get_inputs()
        output = model(*args)
        leaves = [getattr(model.linear, 'weight', None)]
        roots = [t for t in pytree.tree_leaves(output) if torch.is_tensor(t) and t.requires_grad]
        weights = [torch.linspace(0.5, 1.5, y.numel()).reshape(y.shape).to(y) for y in roots]
        grads = torch.autograd.grad(roots, leaves, weights, allow_unused=True) if roots else [None] * len(leaves)
        return [torch.zeros_like(x) if grad is None else grad for x, grad in zip(leaves, grads)]

    torch.manual_seed(0)
    eager = Model().eval()
    torch.manual_seed(0)
    model = Model().eval()
    model = torch.compile(model, backend='aot_eager')
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("compile:backend=aot_eager:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
