import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.relu = torch.nn.ReLU()
        self.value = None

    def forward(self, x):
        return self.relu(x)


def before_call(model, index):
    if index == 1 and model.value is None:
        model.value = model.relu.register_full_backward_hook(
            lambda module, grads, _: (grads[0] * 3.0,)
        ).remove


def get_calls():
    return [
        ((torch.randn(2, requires_grad=True),), {}), ((torch.randn(2, requires_grad=True),), {})
    ]


if __name__ == "__main__":
    import torch.utils._pytree as pytree

    def run(model):
        for call in [0, 1]:
            torch.manual_seed(1)
            args, kwargs = get_calls()[call]
            before_call(getattr(model, "_orig_mod", model), call)
            output = model(*args)
            leaves = [t for t in pytree.tree_leaves(args) if torch.is_tensor(t) and t.requires_grad]
            roots = [t for t in pytree.tree_leaves(output) if torch.is_tensor(t) and t.requires_grad]
            weights = [torch.linspace(0.5, 1.5, y.numel()).reshape(y.shape).to(y) for y in roots]
            grads = torch.autograd.grad(roots, leaves, weights, allow_unused=True) if roots else [None] * len(leaves)
        return [torch.zeros_like(x) if grad is None else grad for x, grad in zip(leaves, grads)]

    torch.set_grad_enabled(True)
    eager = Model().eval()
    expected = run(eager)
    torch.set_grad_enabled(True)
    model = Model().eval()
    model = torch.compile(model, backend='eager')
    actual = run(model)
    print("eager:", expected)
    print("compile:backend=eager:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
