import torch


class Model(torch.nn.Module):
    def forward(self, x, y, z):
        return torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(x, y, z)


def get_inputs():
    return [torch.randn(2, 2, 2, 2), torch.randn(2, 2, 2, 2), torch.randn(2, 2, 2, 2)]


if __name__ == "__main__":

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    eager = Model().eval()
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    model = torch.export.export(model, args, strict=False)
    model = model.run_decompositions()
    model = model.module()
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("export+decompose:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
