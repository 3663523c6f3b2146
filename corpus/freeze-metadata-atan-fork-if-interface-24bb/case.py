import torch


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
    graph = str(getattr(model, "graph", ""))
    print(graph)
    assert "prim::CallMethod" not in graph, "a call is left in the frozen graph"
