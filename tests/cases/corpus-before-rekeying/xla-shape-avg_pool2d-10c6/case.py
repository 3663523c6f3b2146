import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.pool = torch.nn.AvgPool2d(2, ceil_mode=True)

    def forward(self, x):
        return self.pool(x)


def get_inputs():
    return [torch.randn(1, 2, 1)]


if __name__ == "__main__":
    import torch.utils._pytree as pytree
    import os

    def run(model, device):
        torch.manual_seed(1)
        args = get_inputs()
        return model(*pytree.tree_map_only(torch.Tensor, lambda tensor: tensor.to(device), args))

    eager = Model().eval()
    model = Model().eval()
    os.environ.setdefault("PJRT_DEVICE", "CPU")
    import torch_xla
    model = model.to("xla")
    expected, actual = run(eager, "cpu"), run(model, "xla")
    print("eager:", expected)
    print("xla:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True, check_device=False)
