import torch


class Model(torch.nn.Module):
    def forward(self):
        return torch.signal.windows.nuttall(2)


def get_inputs():
    return []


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
    model = torch.export.export(model, args, strict=False)
    model = model.module()
    print("export+save+export:", run(model))
