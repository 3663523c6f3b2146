import torch


class Model(torch.nn.Module):
    def forward(self, x, y, z, w):
        a = torch.ops.aten.mul.Scalar(x.permute([0, 2, 1, 3]), 2.5)
        b = y.permute([0, 2, 1, 3]).transpose(-2, -1)
        c = a.matmul(torch.ops.aten.mul.Scalar(b, 2.5)).add(w)
        d = torch.ops.aten._safe_softmax(c, -1)
        return d.matmul(z.permute([0, 2, 1, 3]))


def get_inputs():
    return [
        torch.randn(1, 5, 2, 10, requires_grad=True),
        torch.randn(1, 5, 2, 10, requires_grad=True),
        torch.randn(1, 5, 2, 10, requires_grad=True),
        torch.randn(1, 1, 5, 5),
    ]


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

    eager = Model().eval()
    model = Model().eval()
    model = torch.compile(model)
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("compile:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
