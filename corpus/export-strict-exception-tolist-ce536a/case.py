import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return x.tolist()


def get_inputs():
    return [torch.randn(1)]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    print("eager:", model(*args))
    exported = torch.export.export(model, args, strict=True)
