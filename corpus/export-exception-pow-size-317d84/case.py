import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return (-0.5) ** x.size(0)


def get_calls():
    return [((torch.randn(2),), {}), ((torch.randn(1),), {})]


if __name__ == "__main__":

    def run(model):
        torch.manual_seed(1)
        args, kwargs = get_calls()[1]
        return model(*args)

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    torch.manual_seed(1)
    args, kwargs = get_calls()[0]
    dynamic_shapes = {'x': {0: torch.export.Dim.AUTO}}
    model = torch.export.export(model, args, dynamic_shapes=dynamic_shapes, strict=False)
    model = model.module()
    print("export:", run(model))
