import torch


if __name__ == "__main__":
    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.script = torch.jit._script.script
        torch.jit.fork = torch.jit._async.fork
        torch.jit.wait = torch.jit._async.wait


class Branch(torch.nn.Module):
    def forward(self, x):
        return x


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = Branch()

    def forward(self, x):
        return self.layer.forward(x)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer2 = Block()

    def step(self, x):
        return torch.jit.wait(torch.jit.fork(self.layer2, x))

    def forward(self, x):
        return torch.jit.fork(self.step, x)


def get_inputs():
    return [torch.randn(2)]


if __name__ == "__main__":
    from torch.utils.mobile_optimizer import optimize_for_mobile

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    model = torch.jit.script(model)
    model = optimize_for_mobile(model)
    print("script+mobile:", run(model))
