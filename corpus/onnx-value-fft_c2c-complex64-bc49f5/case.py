import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.ops.aten._fft_c2c(x, [1], 0, True)


def get_inputs():
    return [torch.randn(4, 22, dtype=torch.complex64)]


if __name__ == "__main__":
    import torch.utils._pytree as pytree
    import os

    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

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
    program = torch.onnx.export(model, dynamo=True, verbose=False)
    model = program.model_proto.SerializeToString()
    import onnxruntime
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    def model(*args, **kwargs):
        inputs = [x for x in pytree.tree_leaves(args) if torch.is_tensor(x)]
        inputs = [x.detach().clone(memory_format=torch.contiguous_format) for x in inputs]
        inputs = [torch.view_as_real(x) if x.is_complex() else x for x in inputs]
        feed = {node.name: x for node, x in zip(session.get_inputs(), inputs, strict=True)}
        outputs = session.run(None, {name: x.numpy() for name, x in feed.items()})
        outputs = [torch.tensor(y) for y in outputs]
        is_pair = lambda n, y: n in {0: 2} and y.is_floating_point() and y.shape[{0: 2}[n] :] == (2,)
        return [torch.complex(*y.unbind(-1)) if is_pair(n, y) else y for n, y in enumerate(outputs)]
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("export+onnx:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
