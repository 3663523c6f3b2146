import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        return torch.floor_divide(x, y)


def get_inputs():
    return [torch.tensor([1.0]), torch.tensor([0.1])]


if __name__ == "__main__":
    import torch.utils._pytree as pytree
    import onnxruntime
    from torch.utils._pytree import tree_leaves

    def run(model):
        args = get_inputs()
        output = model(*args)
        return [leaf for leaf in pytree.tree_leaves(output) if torch.is_tensor(leaf)]

    eager = Model().eval()
    model = Model().eval()
    args = tuple(get_inputs())
    model = torch.export.export(model, args, strict=False)
    data = torch.onnx.export(model, dynamo=True, verbose=False).model_proto.SerializeToString()
    session = onnxruntime.InferenceSession(data)
    def model(*args, **kwargs):
        inputs = [x.detach().numpy() for x in tree_leaves((args, kwargs)) if torch.is_tensor(x)]
        outputs = session.run(None, {node.name: x for node, x in zip(session.get_inputs(), inputs)})
        return [torch.from_numpy(y) for y in outputs]
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("export+onnx:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
