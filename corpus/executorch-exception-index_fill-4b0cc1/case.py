import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        return x.index_fill(1, y, 1)


def get_inputs():
    return [
        torch.randn(2, 4, 1, 2).contiguous(memory_format=torch.channels_last),
        torch.tensor([0, 2, 3, 2]),
    ]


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

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    model = torch.export.export(model, args, strict=False)
    from executorch.exir import to_edge_transform_and_lower
    model = to_edge_transform_and_lower(model)
    model = model.to_executorch()
    from executorch.runtime import Runtime
    program = Runtime.get().load_program(model.buffer)
    method = program.load_method("forward")
    count = len(model.exported_program().graph_signature.user_outputs)
    def model(*args, **kwargs):
        inputs = [x.detach() if torch.is_tensor(x) else x for x in pytree.tree_leaves(args)]
        return method.execute(inputs)[-count:]
    print("export+executorch:", run(model))
