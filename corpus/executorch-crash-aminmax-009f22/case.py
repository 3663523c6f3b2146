import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.aminmax(x, dim=0)


def get_inputs():
    return [torch.zeros(2, 0)]


if __name__ == "__main__":
    import torch.utils._pytree as pytree
    import os
    import subprocess
    import sys
    import tempfile

    import executorch.data.bin
    os.environ.setdefault("FLATC_EXECUTABLE", os.path.join(executorch.data.bin.__path__[0], "flatc"))

    if sys.argv[1:] != ["child"]:
        status = subprocess.run([sys.executable, __file__, "child"], timeout=60).returncode
        print("exit status of the child process:", status)
        sys.exit(1 if status else 0)

    def run(model):
        args = get_inputs()
        output = model(*args)
        return [leaf for leaf in pytree.tree_leaves(output) if torch.is_tensor(leaf)]

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    args = tuple(get_inputs())
    model = torch.export.export(model, args, strict=False)
    from executorch.exir import to_edge_transform_and_lower
    model = to_edge_transform_and_lower(model)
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
    print("export+executorch:", run(model))
