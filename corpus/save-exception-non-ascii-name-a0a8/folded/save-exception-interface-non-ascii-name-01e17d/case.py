import torch


if __name__ == "__main__":
    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.script = torch.jit._script.script
        torch.jit.interface = torch.jit._script.interface
        torch.jit.save = torch.jit._serialization.save
        torch.jit.load = torch.jit._serialization.load


@torch.jit.interface
class é(torch.nn.Module):
    def run(self, x: torch.Tensor) -> torch.Tensor:
        pass


class Branch(torch.nn.Module):
    def run(self, x):
        return torch.zeros((1, 1))


class Model(torch.nn.Module):
    layer: é

    def __init__(self):
        super().__init__()
        self.layer = Branch()

    def forward(self, x):
        return self.layer.run(x)


def get_inputs():
    return [torch.randn(2)]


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
