import torch

COMPILER_SETTINGS = {"torch._functorch.config.activation_memory_budget": 0.0}


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("state", torch.randn(2))
        self.register_buffer("state2", self.state)
        self.weight = torch.nn.Parameter(torch.randn(1))

    def forward(self):
        self.state2.add_(2)
        return self.state * self.weight


def get_inputs():
    return []


if __name__ == "__main__":
    import torch.utils._pytree as pytree
    import torch._functorch.config

    def run(model):
        args = get_inputs()
        output = model(*args)
        leaves = [t for t in pytree.tree_leaves((args, getattr(model, 'weight', None))) if torch.is_tensor(t) and t.requires_grad]
        roots = [t for t in pytree.tree_leaves(output) if torch.is_tensor(t) and t.requires_grad]
        weights = [torch.linspace(0.5, 1.5, y.numel()).reshape(y.shape).to(y) for y in roots]
        grads = torch.autograd.grad(roots, leaves, weights, allow_unused=True) if roots else [None] * len(leaves)
        return [torch.zeros_like(x) if grad is None else grad for x, grad in zip(leaves, grads)]

    torch.manual_seed(0)
    eager = Model().eval()
    print("eager:", run(eager))
    torch.manual_seed(0)
    model = Model().eval()
    torch._functorch.config.activation_memory_budget = 0.0
    model = torch.compile(model, backend='aot_eager_decomp_partition')
    print("compile:backend=aot_eager_decomp_partition:", run(model))
