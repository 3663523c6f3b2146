import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return x.logsumexp([0, 1, 2])


def get_inputs():
    return [torch.zeros(2, 0, 2)]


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
