import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.nn.functional.avg_pool2d(x, 2, divisor_override=3)


def get_inputs():
    return [torch.randn(1, 2, 2)]


if __name__ == "__main__":
    import torch.utils._pytree as pytree
    import onnxruntime
    from torch.utils._pytree import tree_leaves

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
