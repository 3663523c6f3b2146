import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.pool = torch.nn.MaxPool3d(2, stride=1, dilation=2)

    def forward(self, x):
        return self.pool(x)


def get_inputs():
    return [torch.randn(2, 3, 3, 3, requires_grad=True)]


if __name__ == "__main__":
    import torch.utils._pytree as pytree
    import os

    os.environ.setdefault("PJRT_DEVICE", "CPU")
    os.environ.setdefault("XLA_ENABLE_PARAM_ALIASING", "0")
    def run(model, device="xla"):
        torch.manual_seed(1)
        args = get_inputs()
        args = pytree.tree_map_only(torch.Tensor, lambda tensor: tensor.detach().to(device).requires_grad_(tensor.requires_grad), args)
        output = model(*args)
        leaves = [t for t in pytree.tree_leaves(args) if torch.is_tensor(t) and t.requires_grad]
        roots = [t for t in pytree.tree_leaves(output) if torch.is_tensor(t) and t.requires_grad]
        weights = [torch.linspace(0.5, 1.5, y.numel()).reshape(y.shape).to(y) for y in roots]
        grads = torch.autograd.grad(roots, leaves, weights, allow_unused=True) if roots else [None] * len(leaves)
        return [torch.zeros_like(x) if grad is None else grad for x, grad in zip(leaves, grads)]

    model = Model().eval()
    import torch_xla
    model = model.to("xla")
    on_device = model
    def model(*args, **kwargs):
        output = on_device(*args, **kwargs)
        leaves = pytree.tree_leaves((output, args, kwargs))
        lazy = [x for x in leaves if torch.is_tensor(x) and x.device.type == "xla"]
        torch_xla._XLAC._xla_sync_multi(lazy, devices=[], wait=True, sync_xla_data=True)
        return output
    torch.zeros(1, device="xla")  # autograd must know it before any backward
    eager = Model().eval()
    print("eager:", run(eager, "cpu"))
    print("xla:", run(model))
