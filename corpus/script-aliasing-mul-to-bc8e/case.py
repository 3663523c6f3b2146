import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        return (y * 1).type_as(x)


def get_inputs():
    return [torch.randn(2), torch.randn(1)]


if __name__ == "__main__":
    import torch.utils._pytree as pytree

    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.script = torch.jit._script.script
    def run(model):
        torch.manual_seed(1)
        args = get_inputs()
        output = model(*args)
        tensors = [leaf for leaf in pytree.tree_leaves((args, output)) if torch.is_tensor(leaf)]
        memory = [t.untyped_storage().data_ptr() for t in tensors if t.numel()]
        return [memory.index(address) for address in memory]  # equal where memory is shared

    eager = Model().eval()
    model = Model().eval()
    model = torch.jit.script(model)
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("script:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
