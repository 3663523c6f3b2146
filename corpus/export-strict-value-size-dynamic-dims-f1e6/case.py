import torch

DYNAMIC_DIMS = {"x": [0]}


class Model(torch.nn.Module):
    def forward(self, x):
        return 5 not in [x.size(0)]


def get_inputs():
    return [torch.randn(5)]


if __name__ == "__main__":

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    eager = Model().eval()
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    dynamic_shapes = {'x': {0: torch.export.Dim.AUTO}}
    model = torch.export.export(model, args, dynamic_shapes=dynamic_shapes, strict=True)
    model = model.module()
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("export-strict:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
