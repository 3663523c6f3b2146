import torch


if __name__ == "__main__":
    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.script = torch.jit._script.script
        torch.jit.fork = torch.jit._async.fork
        torch.jit.wait = torch.jit._async.wait


class Block(torch.nn.Module):
    def forward(self, x):
        return x


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = Block()

    def step(self, x):
        return torch.zeros((2,))

    def forward(self, x, y, z):
        for i in range(2, -1, -1):
            x = torch.jit.wait(torch.jit.fork(self.layer, x))
        x = torch.jit.wait(torch.jit.fork(self.step, x))
        for i in range(3):
            z = y
        return (x, z)


def get_inputs():
    return [torch.randn(2), torch.randn(2), torch.randn(2)]


if __name__ == "__main__":

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    model = torch.jit.script(model)
    print("script:", run(model))
