import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.pool = torch.nn.MaxPool1d(2)

    def forward(self, x):
        a = self.pool(x)
        return [a.view(-1), torch.reshape(a, [-1, 2])]


def get_inputs():
    return [torch.randn(2, 6)]


if __name__ == "__main__":
    import torch.utils._pytree as pytree

    def run(model):
        torch.manual_seed(1)
        args = get_inputs()
        output = model(*args)
        tensors = [leaf for leaf in pytree.tree_leaves((args, output)) if torch.is_tensor(leaf)]
        memory = [t.untyped_storage().data_ptr() for t in tensors if t.numel()]
        return [memory.index(address) for address in memory]  # equal where memory is shared

    eager = Model().eval()
    model = Model().eval()
    model = torch.compile(model, dynamic=True)
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("compile:dynamic=true:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
