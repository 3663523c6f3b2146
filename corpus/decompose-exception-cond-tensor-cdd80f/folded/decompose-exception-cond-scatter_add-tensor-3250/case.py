import torch


def if_true(x):
    return torch.scatter_add(x, 0, torch.tensor([1, 2]), x)


def if_false(x):
    return x + 2.0


class Model(torch.nn.Module):
    def forward(self, x, y):
        return torch.cond(y, if_true, if_false, (x,))


def get_inputs():
    return [torch.randn(2), torch.tensor([0.0])]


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
    model = model.run_decompositions()
    model = model.module()
    print("export+decompose:", run(model))
