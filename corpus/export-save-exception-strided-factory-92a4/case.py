import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.zeros(())


def get_calls():
    return [
        (((torch.rand(1, 4, 10, 20) + 0.1)[..., ::2].requires_grad_(),), {}),
        ((torch.randn(1, 4, 2, 2),), {}),
    ]


if __name__ == "__main__":
    import io

    def run(model):
        torch.manual_seed(1)
        args, kwargs = get_calls()[1]
        return model(*args)

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    torch.manual_seed(1)
    args, kwargs = get_calls()[0]
    dynamic_shapes = {'x': {2: torch.export.Dim.AUTO, 3: torch.export.Dim.AUTO}}
    model = torch.export.export(model, args, dynamic_shapes=dynamic_shapes, strict=False)
    file = io.BytesIO()
    torch.export.save(model, file)
    data = file.getvalue()
    model = torch.export.load(io.BytesIO(data))
    model = model.module()
    print("export+save:", run(model))
