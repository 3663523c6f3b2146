import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("state", torch.randn(1))

    def forward(self, x):
        a = torch.count_nonzero(x, -1)
        self.state *= a
        return a


def get_inputs():
    return [torch.randn(1)]


if __name__ == "__main__":
    import torch.utils._pytree as pytree
    import os

    os.environ.setdefault("PJRT_DEVICE", "CPU")
    os.environ.setdefault("XLA_ENABLE_PARAM_ALIASING", "0")
    def run(model, device="xla"):
        torch.manual_seed(1)
        args = get_inputs()
        return model(*pytree.tree_map_only(torch.Tensor, lambda tensor: tensor.to(device), args))

    torch.manual_seed(0)
    model = Model().eval()
    import torch_xla
    model = model.to("xla")
    on_device = model
    def model(*args, **kwargs):
        output = on_device(*args, **kwargs)
        leaves = pytree.tree_leaves((output, args, kwargs, list(on_device.buffers())))
        lazy = [x for x in leaves if torch.is_tensor(x) and x.device.type == "xla"]
        torch_xla._XLAC._xla_sync_multi(lazy, devices=[], wait=True, sync_xla_data=True)
        return output
    model.named_buffers = getattr(on_device, "named_buffers", list)
    torch.manual_seed(0)
    eager = Model().eval()
    print("eager:", run(eager, "cpu"))
    print("xla:", run(model))
