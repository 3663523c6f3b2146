import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(1))

    def forward(self, x):
        a = x.view(-1)
        a += self.weight
        return a


def get_inputs():
    return [torch.randn(2)]


if __name__ == "__main__":
    torch.manual_seed(0)
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    print("eager:", model(*args))
    torch.manual_seed(1)
    args = tuple(get_inputs())
    exported = torch.export.export(model, args, strict=False)
    exported = exported.run_decompositions()
