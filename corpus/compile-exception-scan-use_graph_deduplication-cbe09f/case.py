import torch

COMPILER_SETTINGS = {"torch._dynamo.config.use_graph_deduplication": True}


class Model(torch.nn.Module):
    def forward(self, x, y, z, w):
        def body2(carry, row):
            return (1 + carry, carry * 2)
        a, b = torch._higher_order_ops.scan(body2, w, y)

        def body(carry, row):
            return (carry + 2, carry * 2)
        c, d = torch._higher_order_ops.scan(body, z, x)
        return (b, d)


def get_inputs():
    return [torch.randn(2), torch.randn(2), torch.randn(1), torch.randn(1)]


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
