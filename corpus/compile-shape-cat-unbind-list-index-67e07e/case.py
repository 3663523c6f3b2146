import torch

COMPILER_SETTINGS = {"torch._inductor.config.pre_grad_fusion_options": {"unbind_stack_pass": {}}}


class Model(torch.nn.Module):
    def forward(self, x):
        a = torch.unbind(x)
        return torch.cat([a[0], a[1]], -2)


def get_inputs():
    return [torch.randn(2, 2, 2)]


if __name__ == "__main__":
    import torch._inductor.config

    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    torch._inductor.config.pre_grad_fusion_options = {'unbind_stack_pass': {}}
    compiled = torch.compile(model)
    actual = compiled(*args)
    print("eager:", expected)
    print("compiled:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
