import torch


def if_true(x):
    return x + x


def if_false(x):
    return x + torch.tensor([0, 2, 2])


class Model(torch.nn.Module):
    def forward(self, x, y):
        return torch.cond(y, if_true, if_false, (x,))


def get_inputs():
    return [torch.randn(1), torch.randn(1)]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    print("eager:", model(*args))
    exported = torch.export.export(model, args, strict=False)
    exported = exported.run_decompositions()
