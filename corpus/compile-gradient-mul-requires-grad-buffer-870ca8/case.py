import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("state", torch.randn(2))

    def forward(self, x, y):
        a = x * (self.state + 2)
        self.state += y
        return a


def get_inputs():
    return [torch.randn(2, requires_grad=True), torch.randn(2)]


if __name__ == "__main__":
    import torch.utils._pytree as pytree

    def run(model):
        torch.manual_seed(1)
        args = get_inputs()
        output = model(*args)
        leaves = [t for t in pytree.tree_leaves(args) if torch.is_tensor(t) and t.requires_grad]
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
