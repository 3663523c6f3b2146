import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        return torch.einsum("bij,bkj->bik", x, y)


def get_inputs():
    return [torch.randn(2, 1, 1), torch.randn(2, 1, 1, dtype=torch.bfloat16)]


if __name__ == "__main__":
    import torch.utils._pytree as pytree
    import os
    import ctypes

    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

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
    program = torch.onnx.export(model, dynamo=True, verbose=False)
    model = program.model_proto.SerializeToString()
    import onnxruntime
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    def to_runtime(x):
        if x.dtype != torch.bfloat16:
            return onnxruntime.OrtValue.ortvalue_from_numpy(x.numpy())
        return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(x.view(torch.int16).numpy(), 16)
    def to_torch(y):
        if y.data_type() != "tensor(bfloat16)":
            return torch.tensor(y.numpy())
        x = torch.empty(y.shape(), dtype=torch.bfloat16)
        ctypes.memmove(x.data_ptr(), y.data_ptr(), x.nbytes)
        return x
    def model(*args, **kwargs):
        inputs = [x for x in pytree.tree_leaves(args) if torch.is_tensor(x)]
        inputs = [x.detach().clone(memory_format=torch.contiguous_format) for x in inputs]
        feed = {node.name: x for node, x in zip(session.get_inputs(), inputs, strict=True)}
        outputs = session.run_with_ort_values(None, {name: to_runtime(x) for name, x in feed.items()})
        return [to_torch(y) for y in outputs]
    print("export+onnx:", run(model))
