import torch

NO_GRAD = True


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.flatten = torch.nn.Flatten()
        self.conv = torch.nn.Conv1d(1, 2, 2)

    def forward(self, x, y, z):
        a = y + x
        return (a, self.flatten(a), self.conv(z))


def get_inputs():
    return [torch.randn(2, 2, 1), torch.randn(2, 2, 1), torch.randn(2, 1, 2)]


if __name__ == "__main__":
    import torch.utils._pytree as pytree

    def run(model):
        torch.manual_seed(1)
        args = get_inputs()
        output = model(*args)
        tensors = [leaf for leaf in pytree.tree_leaves((args, output)) if torch.is_tensor(leaf)]
        memory = [t.untyped_storage().data_ptr() for t in tensors if t.numel()]
        return [memory.index(address) for address in memory]  # equal where memory is shared

    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    eager = Model().eval()
    torch.manual_seed(0)
    model = Model().eval()
    model = torch.compile(model, options={'freezing': True})
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("compile:freezing=true:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
