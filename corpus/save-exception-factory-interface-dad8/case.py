import torch


if __name__ == "__main__":
    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.script = torch.jit._script.script
        torch.jit.interface = torch.jit._script.interface
        torch.jit.save = torch.jit._serialization.save
        torch.jit.load = torch.jit._serialization.load


@torch.jit.interface
class Stage(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        pass


class Branch(torch.nn.Module):
    def forward(self, x):
        return x


class Block(torch.nn.Module):
    layer: Stage

    def __init__(self):
        super().__init__()
        self.layer = Branch()

    def forward(self, x):
        return self.layer.forward(x)


@torch.jit.interface
class Stage2(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        pass


class Branch2(torch.nn.Module):
    def forward(self, x):
        return torch.zeros((4, 6))


class Model(torch.nn.Module):
    layer: Stage2

    def __init__(self):
        super().__init__()
        self.layer2 = Block()
        self.layer = Branch2()

    def forward(self, x, y):
        return (self.layer.forward(x), self.layer2(y))


def get_inputs():
    return [torch.randn(2), torch.randn(2)]


if __name__ == "__main__":
    import io

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    model = torch.jit.script(model)
    file = io.BytesIO()
    torch.jit.save(model, file)
    data = file.getvalue()
    model = torch.jit.load(io.BytesIO(data))
    print("script+save:", run(model))
