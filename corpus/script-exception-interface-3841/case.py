import torch


if __name__ == "__main__":
    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.script = torch.jit._script.script
        torch.jit.interface = torch.jit._script.interface


@torch.jit.interface
class Stage(torch.nn.Module):
    def run(self, x: torch.Tensor) -> torch.Tensor:
        pass


class Branch(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.relu = torch.nn.ReLU()

    def run(self, x):
        return self.relu(x)


class Model(torch.nn.Module):
    layer: Stage

    def __init__(self):
        super().__init__()
        self.layer = Branch()

    def forward(self, x):
        return self.layer.run(x)


def get_inputs():
    return [torch.randn(1)]


if __name__ == "__main__":

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    model = torch.jit.script(model)
    print("script:", run(model))
