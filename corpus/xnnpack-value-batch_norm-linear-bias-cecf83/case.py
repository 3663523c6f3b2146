import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(2, 2, bias=False)
        self.norm = torch.nn.BatchNorm2d(1)
        self.norm.running_mean.normal_()

    def forward(self, x):
        return self.norm(self.linear(x))


def get_inputs():
    return [torch.randn(2, 1, 2, 2)]


if __name__ == "__main__":
    import torch.utils._pytree as pytree
    import os

    import executorch.data.bin
    os.environ.setdefault("FLATC_EXECUTABLE", os.path.join(executorch.data.bin.__path__[0], "flatc"))

    def run(model):
        torch.manual_seed(1)
        args = get_inputs()
        output = model(*args)
        return [leaf for leaf in pytree.tree_leaves(output) if torch.is_tensor(leaf)]

    torch.manual_seed(0)
    eager = Model().eval()
    torch.manual_seed(0)
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    model = torch.export.export(model, args, strict=False)
    from executorch.exir import ExecutorchBackendConfig, to_edge_transform_and_lower
    from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    model = to_edge_transform_and_lower(model, partitioner=[XnnpackPartitioner()])
    model = model.to_executorch(ExecutorchBackendConfig(passes=[InitializedMutableBufferPass([""])]))
    from executorch.runtime import Runtime
    program = Runtime.get().load_program(model.buffer)
    method = program.load_method("forward")
    count = len(model.exported_program().graph_signature.user_outputs)
    def model(*args, **kwargs):
        inputs = [x.detach() if torch.is_tensor(x) else x for x in pytree.tree_leaves(args)]
        return method.execute(inputs)[-count:]
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("export+xnnpack:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
