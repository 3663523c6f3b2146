import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(2))

    def forward(self):
        with torch.no_grad():
            self.weight.add_(self.weight)
        return self.weight.square()


def get_inputs():
    return []


if __name__ == "__main__":
    import torch.utils._pytree as pytree

    def run(model):
        args = get_inputs()
        output = model(*args)
        leaves = [getattr(model, 'weight', None)]
        roots = [t for t in pytree.tree_leaves(output) if torch.is_tensor(t) and t.requires_grad]
        weights = [torch.linspace(0.5, 1.5, y.numel()).reshape(y.shape).to(y) for y in roots]
        grads = torch.autograd.grad(roots, leaves, weights, allow_unused=True) if roots else [None] * len(leaves)
        return [torch.zeros_like(x) if grad is None else grad for x, grad in zip(leaves, grads)]

    torch.manual_seed(0)
    eager = Model().eval()
    torch.manual_seed(0)
    model = Model().eval()
    model = torch.compile(model)
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("compile:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
