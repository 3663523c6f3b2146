import torch


@torch.jit.interface
class Stage(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        pass


class Branch(torch.nn.Module):
    def forward(self, x):
        return x


def call_stage(x, y: Stage):
    return y.forward(x)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = Branch()

    def forward(self, x: bool, y):
        if x:
            y = torch.jit.wait(torch.jit.fork(call_stage, y, self.layer))
        return y
    layer: Stage


def get_inputs():
    return [False, torch.randn(2)]


if __name__ == "__main__":
    model = Model().eval()
    model = torch.jit.script(model)
    model = torch.jit.freeze(model)
    graph = str(getattr(model, "graph", ""))
    print(graph)
    assert "prim::CallMethod" not in graph, "a call is left in the frozen graph"
