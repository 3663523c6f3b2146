import torch


class Model(torch.nn.Module):
    def forward(self, x, weight, bias, running_mean, running_var):
        return torch.ops.aten._native_batch_norm_legit_functional(
            x, weight, bias, running_mean, running_var, True, 0.1, 1e-05
        )


def get_inputs():
    return [
        torch.randn(2, 2, dtype=torch.bfloat16),
        torch.randn(2, dtype=torch.bfloat16),
        torch.randn(2, dtype=torch.bfloat16),
        torch.randn(2, dtype=torch.bfloat16),
        torch.randn(2, dtype=torch.bfloat16),
    ]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    compiled = torch.compile(model, backend='aot_eager_decomp_partition')
    actual = compiled(*args)
    print("eager:", expected)
    print("converted:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
