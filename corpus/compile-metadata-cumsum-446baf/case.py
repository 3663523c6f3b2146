import torch


class Model(torch.nn.Module):
    def forward(self):
        return torch.cumsum(torch.zeros((4, 6), dtype=torch.float64), 0)


def get_inputs():
    return []


if __name__ == "__main__":
    import torch.utils._pytree as pytree

    def run(model):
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
