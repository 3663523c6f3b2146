import torch


class Block(torch.nn.Module):
    def forward(self, x):
        def body(other):
            return torch.zeros(())
        return torch._higher_order_ops.map(body, x)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = Block()

    def forward(self, x, y, z):
        with torch.no_grad():
            y.add(x)
        return self.layer(z + 2)


def get_inputs():
    return [torch.randn(1), torch.randn(2), torch.randn(2)]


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
    model = torch.export.unflatten(model)
    print("export+unflatten:", run(model))
