import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("state", torch.randn(2, 2, 2, 2))

    def forward(self, x):
        return torch.convolution(x, self.state, None, [1, 4], [0, 0], [3, 1], True, [2, 0], 2)


def get_inputs():
    return [torch.randn(1, 2, 2, 2)]


if __name__ == "__main__":
    import os

    import executorch.data.bin
    os.environ.setdefault("FLATC_EXECUTABLE", os.path.join(executorch.data.bin.__path__[0], "flatc"))

    torch.manual_seed(0)
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    exported = torch.export.export(model, args, strict=False)
    from executorch.exir import ExecutorchBackendConfig, to_edge_transform_and_lower
    from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    executorch_model = to_edge_transform_and_lower(exported, partitioner=[XnnpackPartitioner()])
    executorch_model = executorch_model.to_executorch(ExecutorchBackendConfig(passes=[InitializedMutableBufferPass([""])]))
    from executorch.runtime import Runtime
    program = Runtime.get().load_program(executorch_model.buffer)
    method = program.load_method("forward")
    actual = method.execute(args)[-1]
    print("eager:", expected)
    print("converted:", actual)
