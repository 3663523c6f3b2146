import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv1d(2, 2, 2)

    def forward(self, x):
        return torch.permute(complex() * self.conv(x), [1, 0, 2])


def get_inputs():
    return [torch.randn(2, 2, 2)]


if __name__ == "__main__":
    import torch.utils._pytree as pytree

    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.trace = torch.jit._trace.trace
    def run(model):
        for _ in range(3):
            torch.manual_seed(1)
            args = get_inputs()
            output = model(*args)
            leaves = [t for t in pytree.tree_leaves((args, getattr(model.conv, 'weight', None), getattr(model.conv, 'bias', None))) if torch.is_tensor(t) and t.requires_grad]
            roots = [t for t in pytree.tree_leaves(output) if torch.is_tensor(t) and t.requires_grad]
            weights = [torch.linspace(0.5, 1.5, y.numel()).reshape(y.shape).to(y) for y in roots]
            grads = torch.autograd.grad(roots, leaves, weights, allow_unused=True) if roots else [None] * len(leaves)
        return [torch.zeros_like(x) if grad is None else grad for x, grad in zip(leaves, grads)]

    torch.manual_seed(0)
    eager = Model().eval()
    print("eager:", run(eager))
    torch.manual_seed(0)
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    model = torch.jit.trace(model, args, check_trace=False)
    print("trace:", run(model))
