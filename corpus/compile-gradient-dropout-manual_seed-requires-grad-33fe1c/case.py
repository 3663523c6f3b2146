import torch

COMPILER_SETTINGS = {"torch._functorch.config.activation_memory_budget": 0.0}


class Model(torch.nn.Module):
    def forward(self, x):
        torch.manual_seed(2)
        return torch.nn.functional.dropout(x)


def get_inputs():
    return [torch.randn(2, requires_grad=True)]


if __name__ == "__main__":
    import torch._functorch.config

    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    (expected,) = torch.autograd.grad(model(*args).sum(), args[0])
    torch._functorch.config.activation_memory_budget = 0.0
    compiled = torch.compile(model, backend='aot_eager')
    (actual,) = torch.autograd.grad(compiled(*args).sum(), args[0])
    print("eager:", expected)
    print("converted:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
