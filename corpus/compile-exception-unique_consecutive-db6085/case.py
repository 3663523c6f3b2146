import torch

COMPILER_SETTINGS = {"torch._dynamo.config.capture_dynamic_output_shape_ops": True}


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.unique_consecutive(x, dim=-1)


def get_inputs():
    return [torch.randn(2)]


if __name__ == "__main__":
    import torch._dynamo.config

    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    torch._dynamo.config.capture_dynamic_output_shape_ops = True
    compiled = torch.compile(model)
    actual = compiled(*args)
    print("eager:", expected)
    print("converted:", actual)
