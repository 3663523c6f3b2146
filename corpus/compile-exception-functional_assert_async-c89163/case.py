import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        return torch.ops.aten._functional_assert_async.msg(
            x, "all elements of input should be between 0 and 1", y
        )


def get_inputs():
    return [torch.randn(1), torch.randn(2)]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    compiled = torch.compile(model)
    actual = compiled(*args)
    print("eager:", expected)
    print("converted:", actual)
