import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        return torch.special.xlog1py(x, y)


def get_inputs():
    return [torch.randn(2, 2), torch.randn(2, 2).t()]


if __name__ == "__main__":
    import torch.utils._pytree as pytree

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    model = Model().eval()
    model = torch.compile(model, backend='aot_eager_decomp_partition')
    def strides(model):
        tensors = filter(torch.is_tensor, pytree.tree_leaves(run(model)))
        return [[stride for size, stride in zip(x.shape, x.stride()) if size > 1] for x in tensors if x.numel()]
    with torch.compiler.set_stance("force_eager"):
        expected = strides(model)
    actual = strides(model)
    print("eager:", expected, "compiled:", actual)
    assert expected == actual
