import torch

DYNAMIC_DIMS = {"x": [0]}


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = torch.nn.BatchNorm1d(2, track_running_stats=False)

    def forward(self, x, y):
        return self.norm(y / x)


def get_inputs():
    return [torch.randint(1, 6, (2, 2)), torch.randint(1, 4, (2, 2))]


if __name__ == "__main__":

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    dynamic_shapes = {'x': {0: torch.export.Dim.AUTO}, 'y': None}
    model = torch.export.export(model, args, dynamic_shapes=dynamic_shapes, strict=False)
    model = model.module()
    print("export:", run(model))
