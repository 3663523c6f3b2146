import torch


class Block(torch.nn.Module):
    def forward(self, x):
        return (torch.tensor([False]), torch.tensor([0, 0, 0, 0, 0]) + 2)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = Block()

    def forward(self, x, y):
        a, b = self.layer(y)
        torch.triu(x, -1, out=b)
        return b


def get_inputs():
    return [torch.randint(1, 4, (2, 3)), torch.randn(2)]


if __name__ == "__main__":
    from torch.utils.mobile_optimizer import optimize_for_mobile
    import io

    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.script = torch.jit._script.script
        torch.jit.save = torch.jit._serialization.save
        torch.jit.load = torch.jit._serialization.load
    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    model = torch.jit.script(model)
    model = optimize_for_mobile(model)
    file = io.BytesIO()
    torch.jit.save(model, file)
    data = file.getvalue()
    model = torch.jit.load(io.BytesIO(data))
    print("script+mobile+save:", run(model))
