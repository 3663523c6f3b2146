import torch


@torch.no_grad
def frozen(x):
    return x


class Model(torch.nn.Module):
    def forward(self, x):
        return frozen(x)


def get_inputs():
    return [torch.randn(2)]


if __name__ == "__main__":
    import io

    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    exported = torch.export.export(model, args, strict=False)
    file = io.BytesIO()
    torch.export.save(exported, file)
    data = file.getvalue()
    exported = torch.export.load(io.BytesIO(data))
    runner = exported.module()
    actual = runner(*args)
    print("eager:", expected)
    print("converted:", actual)
