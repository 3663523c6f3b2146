import torch

COMPILER_SETTINGS = {"torch._inductor.config.efficient_conv_bn_eval_fx_passes": True}


class Model(torch.nn.Module):
    def forward(self, x, weight, z, w):
        a = torch.conv1d(x, weight, padding=[1])
        return torch.nn.functional.batch_norm(input=a, running_mean=z, running_var=w)


def get_inputs():
    return [torch.randn(1, 2, 2), torch.randn(2, 2, 3), torch.randn(2), torch.randn(2)]


if __name__ == "__main__":
    import torch._inductor.config

    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    print("eager:", model(*args))
    torch._inductor.config.efficient_conv_bn_eval_fx_passes = True
    compiled = torch.compile(model)
    print("compiled:", compiled(*args))
