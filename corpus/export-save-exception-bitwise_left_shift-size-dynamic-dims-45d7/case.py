import torch

DYNAMIC_DIMS = {"x": [0]}


class Model(torch.nn.Module):
    def forward(self, x):
        return x.shape[0] << 3


def get_inputs():
    return [torch.randn(2)]


if __name__ == "__main__":
    import io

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
    file = io.BytesIO()
    torch.export.save(model, file)
    data = file.getvalue()
    model = torch.export.load(io.BytesIO(data))
    model = model.module()
    print("export+save:", run(model))
