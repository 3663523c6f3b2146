import torch

DYNAMIC_DIMS = {"x": [0]}


class Model(torch.nn.Module):
    def forward(self, x):
        return divmod(x.numel(), 7)


def get_inputs():
    return [torch.randn(2)]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    print("eager:", model(*args))
    dynamic_shapes = {'x': {0: torch.export.Dim.AUTO}}
    exported = torch.export.export(model, args, dynamic_shapes=dynamic_shapes, strict=False)
