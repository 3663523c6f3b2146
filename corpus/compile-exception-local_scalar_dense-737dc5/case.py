import torch

COMPILER_SETTINGS = {"torch._dynamo.config.capture_scalar_outputs": True}


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.ops.aten._local_scalar_dense(x)


def get_inputs():
    return [torch.randn(1)]


if __name__ == "__main__":
    import torch._dynamo.config

    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    torch._dynamo.config.capture_scalar_outputs = True
    compiled = torch.compile(model)
    actual = compiled(*args)
    print("eager:", expected)
    print("converted:", actual)
