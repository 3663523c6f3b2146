import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("state", torch.zeros(0))
        self.register_buffer("state2", torch.zeros(0))

    def forward(self, x, y):
        self.state2 *= x
        return torch.logaddexp(y, self.state)


def get_inputs():
    return [torch.zeros(0), torch.zeros(0, requires_grad=True)]


if __name__ == "__main__":
    import torch.utils._pytree as pytree
    import io

    def run(model):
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
    args = tuple(get_inputs())
    model = torch.export.export(model, args, strict=False)
    file = io.BytesIO()
    torch.export.save(model, file)
    data = file.getvalue()
    model = torch.export.load(io.BytesIO(data))
    model = model.module()
    print("export+save:", run(model))
