import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("state", torch.zeros(0))
        self.weight = torch.nn.Parameter(torch.zeros(0))

    def forward(self, x):
        self.state = self.state + x
        return self.weight


def get_inputs():
    return [torch.zeros(0)]


if __name__ == "__main__":
    import io

    def run(model):
        return model(*get_inputs())

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    args = tuple(get_inputs())
    model = torch.export.export(model, args, strict=False)
    file = io.BytesIO()
    torch.export.save(model, file)
    data = file.getvalue()
    model = torch.export.load(io.BytesIO(data))
    model = model.module()
    print("export+save:", run(model))
