import torch

COMPILER_SETTINGS = {"torch._dynamo.config.use_graph_deduplication": True}


def helper(x):
    a = 0.5

    def scale(t):
        return (t + 2) * a
    b = scale(x)
    a = 2.0
    return scale(b)


class Model(torch.nn.Module):
    def forward(self, x):
        return helper(x)


def get_inputs():
    return [torch.randn(2)]


if __name__ == "__main__":
    import torch._dynamo.config

    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    torch._dynamo.config.use_graph_deduplication = True
    compiled = torch.compile(model, backend='eager')
    actual = compiled(*args)
    print("eager:", expected)
    print("converted:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
