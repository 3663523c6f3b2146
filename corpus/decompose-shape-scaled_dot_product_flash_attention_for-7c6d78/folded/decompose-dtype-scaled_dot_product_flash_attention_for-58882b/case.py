import torch


class Model(torch.nn.Module):
    def forward(self, x, key, value):
        return torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(x, key, value)


def get_inputs():
    return [
        torch.randn(2, 2, 2, 2, dtype=torch.bfloat16),
        torch.randn(2, 2, 2, 2, dtype=torch.bfloat16),
        torch.randn(2, 2, 2, 2, dtype=torch.bfloat16),
    ]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    exported = torch.export.export(model, args, strict=False)
    exported = exported.run_decompositions()
    runner = exported.module()
    actual = runner(*args)
    print("eager:", expected)
    print("converted:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
