import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("state", torch.randn(2, 3))

    def forward(self, x):
        self.state.copy_(
            self.state.transpose(0, -1).clone(
                memory_format=torch.contiguous_format
            ).view_as(self.state)
        )
        return x


def get_inputs():
    return [torch.randn(2, 2)]


if __name__ == "__main__":

    def run(model):
        torch.manual_seed(1)
        args = get_inputs()
        output = model(*args)
        return {name: buffer for name, buffer in model.named_buffers() if name in kept}

    torch.manual_seed(0)
    eager = Model().eval()
    torch.manual_seed(0)
    model = Model().eval()
    model = torch.compile(model)
    compiled = model
    model = lambda *args, **kwargs: compiled(*args, **kwargs)
    model.named_buffers = compiled._orig_mod.named_buffers
    kept = dict(model.named_buffers())
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("compile:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
