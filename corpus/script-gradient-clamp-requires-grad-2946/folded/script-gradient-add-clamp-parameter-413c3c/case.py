import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(1))

    def forward(self, x):
        return torch.clamp(x + 2, max=self.weight)


def get_inputs():
    return [torch.randn(2)]


if __name__ == "__main__":
    import torch.utils._pytree as pytree

    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.script = torch.jit._script.script

    def run(model):
        for _ in range(3):
            torch.manual_seed(1)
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
    model = torch.jit.script(model)
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("script:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
