import torch


class Model(torch.nn.Module):
    def forward(self, x, value, key):
        a = torch.nn.functional.scaled_dot_product_attention(x, key, value)
        return a.view(-1)


def get_inputs():
    return [torch.randn(2, 2, 2), torch.randn(2, 2, 2), torch.randn(2, 2, 2)]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    print("eager:", model(*args))
    exported = torch.export.export(model, args, strict=False)
    exported = exported.run_decompositions()
