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

    def run(model, device):
        torch.manual_seed(1)
        args = get_inputs()
        return model(*pytree.tree_map_only(torch.Tensor, lambda tensor: tensor.to(device), args))

    torch.manual_seed(0)
    model = Model().eval()
    os.environ.setdefault("PJRT_DEVICE", "CPU")
    import torch_xla
    model = model.to("xla")
    torch.manual_seed(0)
    eager = Model().eval()
    print("eager:", run(eager, "cpu"))
    print("xla:", run(model, "xla"))
