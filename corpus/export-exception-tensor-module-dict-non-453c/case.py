import torch


class Block(torch.nn.Module):
    def forward(self, x):
        return torch.tensor(0.0)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleDict({"line\nbreak": Block()})

    def forward(self, x):
        return self.layers["line\nbreak"](x)


def get_inputs():
    return [torch.randn(1)]


if __name__ == "__main__":

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    model = torch.export.export(model, args, strict=False)
    model = model.module()
    print("export:", run(model))
