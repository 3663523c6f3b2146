import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        return torch.take_along_dim(x, y, 3)


def get_inputs():
    return [torch.zeros(2, 0, 2, 2), torch.randint(0, 2, (2, 0, 2, 2))]


if __name__ == "__main__":
    import torch.utils._pytree as pytree
    import os

    def run(model, device):
        args = get_inputs()
        return model(*pytree.tree_map_only(torch.Tensor, lambda tensor: tensor.to(device), args))

    model = Model().eval()
    os.environ.setdefault("PJRT_DEVICE", "CPU")
    import torch_xla
    model = model.to("xla")
    eager = Model().eval()
    print("eager:", run(eager, "cpu"))
    print("xla:", run(model, "xla"))
