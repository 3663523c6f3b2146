import torch


if __name__ == "__main__":
    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.script = torch.jit._script.script
        torch.jit.interface = torch.jit._script.interface
        torch.jit.freeze = torch.jit._freeze.freeze
        torch.jit.fork = torch.jit._async.fork
        torch.jit.wait = torch.jit._async.wait


@torch.jit.interface
class Stage(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        pass


class Branch(torch.nn.Module):
    def forward(self, x):
        return torch.atan(x)


def call_stage(x: Stage, y):
    return x.forward(y)


class Model(torch.nn.Module):
    layer: Stage

    def __init__(self):
        super().__init__()
        self.layer = Branch()

    def forward(self, x, y: bool):
        a = x
        if y:
            a = torch.jit.wait(torch.jit.fork(call_stage, self.layer, a))
        return a


def get_inputs():
    return [torch.randn(2), False]


if __name__ == "__main__":
    model = Model().eval()
    model = torch.jit.script(model)
    model = torch.jit.freeze(model)
    print(model.graph)
    assert "prim::CallMethod" not in str(model.graph), "a call is left in the frozen graph"
