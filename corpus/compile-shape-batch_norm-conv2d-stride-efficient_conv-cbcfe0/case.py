import torch

COMPILER_SETTINGS = {"torch._inductor.config.efficient_conv_bn_eval_fx_passes": True}


class Model(torch.nn.Module):
    def forward(self, x, weight, z, w):
        a = torch.conv2d(x, weight, stride=[1, 2])
        return torch.nn.functional.batch_norm(input=a, running_mean=z, running_var=w)


def get_inputs():
    return [torch.randn(1, 2, 2, 2), torch.randn(2, 2, 1, 1), torch.randn(2), torch.randn(2)]


if __name__ == "__main__":
    import torch._inductor.config

    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    torch._inductor.config.efficient_conv_bn_eval_fx_passes = True
    compiled = torch.compile(model)
    actual = compiled(*args)
    print("eager:", expected)
    print("converted:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
