import torch


class Model(torch.nn.Module):
    def forward(self, x):
        x[torch.tensor([1, 0])] = 2.0
        return x


def get_inputs():
    return [torch.randn(2)]


if __name__ == "__main__":
    import io

    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    print("eager:", model(*args))
    torch.manual_seed(1)
    args = tuple(get_inputs())
    exported = torch.export.export(model, args, strict=False)
    file = io.BytesIO()
    torch.export.save(exported, file)
    data = file.getvalue()
    exported = torch.export.load(io.BytesIO(data))
    exported = exported.module()
    exported = torch.export.export(exported, args, strict=False)
