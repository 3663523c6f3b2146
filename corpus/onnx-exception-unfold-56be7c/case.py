import torch


class Model(torch.nn.Module):
    def forward(self, x):
        a = x.unfold(0, 2, 2).chunk(2)[-1]
        a.add_(2)
        return a


def get_inputs():
    return [torch.randn(3)]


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
    def model(*args, **kwargs):
        inputs = [x for x in pytree.tree_leaves(args) if torch.is_tensor(x)]
        inputs = [x.detach().clone(memory_format=torch.contiguous_format) for x in inputs]
        feed = {node.name: x for node, x in zip(session.get_inputs(), inputs, strict=True)}
        outputs = session.run(None, {name: x.numpy() for name, x in feed.items()})
        return [torch.tensor(y) for y in outputs]
    print("export+onnx:", run(model))
