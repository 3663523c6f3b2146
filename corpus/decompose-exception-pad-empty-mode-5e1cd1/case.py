import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.nn.functional.pad(x, [0, 1, 0, -1], mode="reflect")


def get_calls():
    return [((torch.zeros(0, 3, 2, 3),), {}), ((torch.zeros(0, 3, 3, 3),), {})]


if __name__ == "__main__":

    def run(model):
        args, kwargs = get_calls()[1]
        return model(*args)

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    args, kwargs = get_calls()[0]
    dynamic_shapes = {'x': {2: torch.export.Dim.AUTO}}
    model = torch.export.export(model, args, dynamic_shapes=dynamic_shapes, strict=False)
    model = model.run_decompositions()
    model = model.module()
    print("export+decompose:", run(model))
