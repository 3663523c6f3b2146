import torch

COMPILER_SETTINGS = {"torch._dynamo.config.capture_dynamic_output_shape_ops": True}


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.squeeze_copy(torch.ops.aten._unique2(x)[0])


def get_inputs():
    return [torch.zeros((2,))]


if __name__ == "__main__":
    import torch._dynamo.config

    model = Model().eval()
    args = tuple(get_inputs())
    expected = model(*args)
    torch._dynamo.config.capture_dynamic_output_shape_ops = True
    compiled = torch.compile(model)
    actual = compiled(*args)
    print("eager:", expected)
    print("converted:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
