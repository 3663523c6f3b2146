import torch


class Model(torch.nn.Module):
    def forward(self, x, y, z):
        return torch.nn.functional.gaussian_nll_loss(y, z, x)


def get_inputs():
    return [torch.randn(2), torch.randn(2), torch.randn(2)]


if __name__ == "__main__":
    import torch.utils._pytree as pytree
    import os

    def run(model, device):
        torch.manual_seed(1)
        args = get_inputs()
        return model(*pytree.tree_map_only(torch.Tensor, lambda tensor: tensor.to(device), args))

    model = Model().eval()
    os.environ.setdefault("PJRT_DEVICE", "CPU")
    import torch_xla
    model = model.to("xla")
    import torch_xla.debug.metrics as metrics
    metrics.clear_all()
    run(model, "xla")
    transfers = (metrics.metric_data("TransferFromDeviceTime") or [0])[0]
    print("copies to the host: expected 0, got", transfers)
    assert not transfers
