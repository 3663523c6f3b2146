import torch


class Model(torch.nn.Module):
    def forward(self, x, y, z):
        a = y.permute([0, 2, 1, 3]).transpose(-2, -1)
        b = torch.matmul(x.permute([0, 2, 1, 3]), a).div(2.0)
        return b.softmax(dim=-1).matmul(z.permute([0, 2, 1, 3]))


def get_inputs():
    return [
        torch.randn(2, 2, 2, 2, requires_grad=True),
        torch.randn(2, 2, 2, 2, requires_grad=True),
        torch.randn(2, 2, 2, 2, requires_grad=True),
    ]


if __name__ == "__main__":
    import torch.utils._pytree as pytree

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    model = Model().eval()
    model = torch.compile(model)
    def strides(model):
        tensors = filter(torch.is_tensor, pytree.tree_leaves(run(model)))
        return [[stride for size, stride in zip(x.shape, x.stride()) if size > 1] for x in tensors if x.numel()]
    with torch.compiler.set_stance("force_eager"):
        expected = strides(model)
    actual = strides(model)
    print("eager:", expected, "compiled:", actual)
    assert expected == actual
