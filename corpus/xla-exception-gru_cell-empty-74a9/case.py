import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gru_cell = torch.nn.GRUCell(2, 2)

    def forward(self, x):
        return self.gru_cell(x)


def get_inputs():
    return [torch.zeros(0, 2)]


if __name__ == "__main__":
    import torch.utils._pytree as pytree
    import os

    def run(model, device):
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
