import torch
import torch.ao.quantization.fx._decomposed


class Model(torch.nn.Module):
    def forward(self, x):
        a = torch.ops.quantized_decomposed.dequantize_per_tensor(x, 2.0, 1, 0, 2, torch.int32)
        b = torch.max_pool2d(a, [2])
        return torch.ops.quantized_decomposed.quantize_per_tensor(b, 2.0, 1, 0, 2, torch.int32)


def get_inputs():
    return [torch.randint(0, 10, (2, 2, 2), dtype=torch.int32)]


if __name__ == "__main__":

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    model = torch.compile(model)
    print("compile:", run(model))
