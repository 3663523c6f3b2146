import torch


class Model(torch.nn.Module):
    def forward(self):
        return (torch.tensor(2.0), torch.tensor(2.0))


def get_inputs():
    return []


if __name__ == "__main__":
    import torch.utils._pytree as pytree
    import io

    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.trace = torch.jit._trace.trace
        torch.jit.save = torch.jit._serialization.save
        torch.jit.load = torch.jit._serialization.load
    def run(model):
        args = get_inputs()
        output = model(*args)
        tensors = [leaf for leaf in pytree.tree_leaves((args, output)) if torch.is_tensor(leaf)]
        memory = [t.untyped_storage().data_ptr() for t in tensors if t.numel()]
        return [memory.index(address) for address in memory]  # equal where memory is shared

    eager = Model().eval()
    model = Model().eval()
    args = tuple(get_inputs())
    model = torch.jit.trace(model, args, check_trace=False)
    file = io.BytesIO()
    torch.jit.save(model, file)
    data = file.getvalue()
    model = torch.jit.load(io.BytesIO(data))
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("trace+save:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
