import torch


def if_true(x):
    return x.clone()


def if_false(x):
    return x.roll(1)


class Model(torch.nn.Module):
    def forward(self, x, y):
        return torch.cond(y, if_true, if_false, (x,))


def get_inputs():
    return [torch.randn(2, 2, 2), torch.randn(1)]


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
