import torch


class é(torch.nn.Module):
    def forward(self, x):
        return x


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = é()

    def forward(self, x):
        return self.layer(x)


def get_inputs():
    return [torch.randn(1)]


if __name__ == "__main__":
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
    file = io.BytesIO()
    torch.jit.save(model, file)
    data = file.getvalue()
    model = torch.jit.load(io.BytesIO(data))
    print("script+save:", run(model))
