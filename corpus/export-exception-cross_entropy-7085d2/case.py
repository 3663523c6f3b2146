import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        return torch.nn.functional.cross_entropy(y, x)


def get_inputs():
    return [torch.tensor([1, 2], dtype=torch.uint8), torch.randn(2, 3)]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    print("eager:", model(*args))
    exported = torch.export.export(model, args, strict=False)
