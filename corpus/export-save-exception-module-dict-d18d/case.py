import torch


class Block(torch.nn.Module):
    def forward(self, x):
        return torch.zeros(())


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleDict({";": Block()})

    def forward(self, x):
        return self.layers[";"](x)


def get_inputs():
    return [torch.randn(1)]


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
    model = torch.export.export(model, args, strict=False)
    file = io.BytesIO()
    torch.export.save(model, file)
    data = file.getvalue()
    model = torch.export.load(io.BytesIO(data))
    model = model.module()
    print("export+save:", run(model))
