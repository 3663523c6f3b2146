import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.relu = torch.nn.ReLU()

    def forward(self, x, y, z, w):
        a = w + x
        b = self.relu(a)
        b.mul_(y)
        return (a, z != b)


def get_inputs():
    return [torch.randn(1, requires_grad=True), torch.randn(1), torch.randn(1), torch.randn(1)]


if __name__ == "__main__":
    import torch.utils._pytree as pytree

    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.script = torch.jit._script.script

    def run(model):
        for _ in range(3):
            torch.manual_seed(1)
            args = get_inputs()
            output = model(*args)
            leaves = [t for t in pytree.tree_leaves(args) if torch.is_tensor(t) and t.requires_grad]
            roots = [t for t in pytree.tree_leaves(output) if torch.is_tensor(t) and t.requires_grad]
            weights = [torch.linspace(0.5, 1.5, y.numel()).reshape(y.shape).to(y) for y in roots]
            grads = torch.autograd.grad(roots, leaves, weights, allow_unused=True) if roots else [None] * len(leaves)
        return [torch.zeros_like(x) if grad is None else grad for x, grad in zip(leaves, grads)]

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    model = torch.jit.script(model)
    print("script:", run(model))
