import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.relu = torch.nn.ReLU()

    def forward(self, x):
        a = self.relu(x)
        b = a.clone()
        b.zero_()
        return b + a


def get_inputs():
    return [torch.randn(2)]


if __name__ == "__main__":
    import os

    import executorch.data.bin
    os.environ.setdefault("FLATC_EXECUTABLE", os.path.join(executorch.data.bin.__path__[0], "flatc"))

    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    print("eager:", model(*args))
    exported = torch.export.export(model, args, strict=False)
    from executorch.exir import to_edge_transform_and_lower
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    executorch_model = to_edge_transform_and_lower(exported, partitioner=[XnnpackPartitioner()])
    executorch_model = executorch_model.to_executorch()
