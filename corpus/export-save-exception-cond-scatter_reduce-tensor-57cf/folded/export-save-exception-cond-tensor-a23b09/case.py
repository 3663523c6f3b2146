import torch


def if_true(x):
    return x + 2


def if_false(x):
    return x + torch.tensor([2, 2, 0])


class Model(torch.nn.Module):
    def forward(self, x, y):
        return torch.cond(y, if_true, if_false, (x,))


def get_inputs():
    return [torch.randn(1), torch.randn(1)]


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
