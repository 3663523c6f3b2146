import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = torch.nn.BatchNorm3d(1)
        self.leaky_relu = torch.nn.LeakyReLU()

    def forward(self, x):
        a = self.leaky_relu(self.norm(x))
        a.add_(2)
        return a


def get_inputs():
    return [torch.randn(1, 1, 1, 1, 1)]


if __name__ == "__main__":
    import torch.utils._pytree as pytree

    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.script = torch.jit._script.script

    def run(model):
        for _ in range(3):
            torch.manual_seed(1)
            args = get_inputs()
            output = model(*args)
            leaves = [t for t in pytree.tree_leaves((args, getattr(model.norm, 'weight', None), getattr(model.norm, 'bias', None))) if torch.is_tensor(t) and t.requires_grad]
            roots = [t for t in pytree.tree_leaves(output) if torch.is_tensor(t) and t.requires_grad]
            weights = [torch.linspace(0.5, 1.5, y.numel()).reshape(y.shape).to(y) for y in roots]
            grads = torch.autograd.grad(roots, leaves, weights, allow_unused=True) if roots else [None] * len(leaves)
        return [torch.zeros_like(x) if grad is None else grad for x, grad in zip(leaves, grads)]

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    model = torch.jit.script(model)
    print("script:", run(model))
