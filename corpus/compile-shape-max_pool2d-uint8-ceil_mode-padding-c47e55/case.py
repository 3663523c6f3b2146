import torch
import torch.ao.quantization.fx._decomposed


class Model(torch.nn.Module):
    def forward(self, x):
        a = torch.ops.quantized_decomposed.dequantize_per_tensor(x, 2.0, 3, 0, 2, torch.uint8)
        b = torch.max_pool2d(a, [3, 3], padding=[1, 1], ceil_mode=True)
        return torch.ops.quantized_decomposed.quantize_per_tensor(b, 2.0, 3, 0, 2, torch.uint8)


def get_inputs():
    return [torch.randint(1, 4, (3, 3, 3, 1), dtype=torch.uint8)]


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
