import torch


class Model(torch.nn.Module):
    def forward(self, x, y, z):
        return torch.addcdiv(x, y, z, value=3.14)


def get_inputs():
    return [torch.randn(2), torch.randn(2), torch.randn(2, dtype=torch.float64)]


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
    model = Model().eval()
    torch.manual_seed(1)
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
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("export+executorch:", actual)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
