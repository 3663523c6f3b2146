import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.nn.functional.threshold(x, 2.0, 1e10)


def get_inputs():
    return [torch.randn(1)]


if __name__ == "__main__":
    import io

    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.script = torch.jit._script.script
        torch.jit.save = torch.jit._serialization.save
        torch.jit.load = torch.jit._serialization.load

    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    torchscript_model = torch.jit.script(model)
    file = io.BytesIO()
    torch.jit.save(torchscript_model, file)
    data = file.getvalue()
    torchscript_model = torch.jit.load(io.BytesIO(data))
    actual = torchscript_model(*args)
    print("eager:", expected)
    print("converted:", actual)
