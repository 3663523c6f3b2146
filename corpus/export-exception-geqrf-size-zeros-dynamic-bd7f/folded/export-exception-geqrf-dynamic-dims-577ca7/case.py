import torch

DYNAMIC_DIMS = {"x": [0]}


class Model(torch.nn.Module):
    def forward(self, x):
        return x.geqrf()


def get_inputs():
    return [torch.randn(2, 2)]


if __name__ == "__main__":

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    dynamic_shapes = {'x': {0: torch.export.Dim.AUTO}}
    model = torch.export.export(model, args, dynamic_shapes=dynamic_shapes, strict=False)
    model = model.module()
    print("export:", run(model))
