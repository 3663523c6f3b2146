import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.var_mean(torch.erfc(x))


def get_inputs():
    return [torch.tensor([1, 2])]


if __name__ == "__main__":
    import torch.utils._pytree as pytree
    import os

    os.environ.setdefault("PJRT_DEVICE", "CPU")
    os.environ.setdefault("XLA_ENABLE_PARAM_ALIASING", "0")
    def run(model, device="xla"):
        args = get_inputs()
        return model(*pytree.tree_map_only(torch.Tensor, lambda tensor: tensor.to(device), args))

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
    eager = Model().eval()
    print("eager:", run(eager, "cpu"))
    print("xla:", run(model))
