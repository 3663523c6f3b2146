import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("state", torch.zeros(0))

    def forward(self):
        return self.state


def get_inputs():
    return []


if __name__ == "__main__":
    import torch.utils._pytree as pytree
    import os
    import tempfile

    import executorch.data.bin
    os.environ.setdefault("FLATC_EXECUTABLE", os.path.join(executorch.data.bin.__path__[0], "flatc"))

    def run(model):
        args = get_inputs()
        output = model(*args)
        return [leaf for leaf in pytree.tree_leaves(output) if torch.is_tensor(leaf)]

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    args = tuple(get_inputs())
    model = torch.export.export(model, args, strict=False)
    from executorch.exir import ExecutorchBackendConfig, to_edge_transform_and_lower
    from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
    model = to_edge_transform_and_lower(model)
    model = model.to_executorch(ExecutorchBackendConfig(passes=[InitializedMutableBufferPass([""])]))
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
    print("export+executorch:", run(model))
