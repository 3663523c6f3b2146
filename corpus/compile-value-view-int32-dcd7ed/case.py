import torch
import torch.ao.quantization.fx._decomposed


class Model(torch.nn.Module):
    def forward(self, x):
        a = torch.ops.quantized_decomposed.dequantize_per_tensor(x, 2.0, 1, 0, 2, torch.int32)
        b = a.view(-1)
        return torch.ops.quantized_decomposed.quantize_per_tensor(b, 2.0, 1, 0, 0, torch.int32)


def get_inputs():
    return [torch.randint(1, 10, (2, 2), dtype=torch.int32)]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    compiled = torch.compile(model)
    actual = compiled(*args)
    print("eager:", expected)
    print("converted:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
