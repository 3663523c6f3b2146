import torch
import torch.ao.quantization.fx._decomposed


class Model(torch.nn.Module):
    def forward(self, x):
        a = torch.ops.quantized_decomposed.dequantize_per_tensor(x, 0.35, 1, 0, 2, torch.int32)
        b = a.view(-1)
        return torch.ops.quantized_decomposed.quantize_per_tensor(b, 0.35, 1, 0, 255, torch.int32)


def get_inputs():
    return [torch.randint(1, 10, (2, 2), dtype=torch.int32)]


if __name__ == "__main__":
    import torch.utils._pytree as pytree

    def run(model):
        torch.manual_seed(1)
        args = get_inputs()
        output = model(*args)
        tensors = [leaf for leaf in pytree.tree_leaves((args, output)) if torch.is_tensor(leaf)]
        memory = [t.untyped_storage().data_ptr() for t in tensors if t.numel()]
        return [memory.index(address) for address in memory]  # equal where memory is shared

    eager = Model().eval()
    model = Model().eval()
    model = torch.compile(model)
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("compile:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
