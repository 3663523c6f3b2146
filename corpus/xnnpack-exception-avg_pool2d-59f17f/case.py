import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.nn.functional.avg_pool2d(x, [2, 2])


def get_inputs():
    return [torch.randn(2, 2, 2)]


if __name__ == "__main__":
    import torch.utils._pytree as pytree
    import os
    import tempfile

    import executorch.data.bin
    os.environ.setdefault("FLATC_EXECUTABLE", os.path.join(executorch.data.bin.__path__[0], "flatc"))

    def run(model):
        torch.manual_seed(1)
        args = get_inputs()
        output = model(*args)
        return [leaf for leaf in pytree.tree_leaves(output) if torch.is_tensor(leaf)]

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    model = torch.export.export(model, args, strict=False)
    from executorch.exir import to_edge_transform_and_lower
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    model = to_edge_transform_and_lower(model, partitioner=[XnnpackPartitioner()])
    model = model.to_executorch()
    from executorch.runtime import Runtime
    file = tempfile.NamedTemporaryFile(suffix=".pte")
    file.write(model.buffer)
    file.flush()
    program = Runtime.get().load_program(file.name)
    method = program.load_method("forward")
    count = len(model.exported_program().graph_signature.user_outputs)
    def model(*args, **kwargs):
        inputs = [x.detach() if torch.is_tensor(x) else x for x in pytree.tree_leaves(args)]
        return method.execute(inputs)[-count:]
    print("export+xnnpack:", run(model))
