import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("state", torch.randn(3, 2, 1, 1))
        self.register_buffer("state2", torch.randn(2))
        self.register_buffer("state3", torch.randn(1))

    def forward(self, x):
        a = torch.convolution(x, self.state, self.state2, [2, 2], [1, 1], [1, 1], True, [1, 0], 1)
        return a + self.state3


def get_inputs():
    return [torch.randn(1, 3, 2, 3)]


if __name__ == "__main__":
    import torch._inductor.config

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    eager = Model().eval()
    print("eager:", run(eager))
    torch.manual_seed(0)
    model = Model().eval()
    torch._inductor.config.freezing = True
    model = torch.compile(model)
    compiled = model
    model = lambda *args, **kwargs: compiled(*args, **kwargs)
    model.named_buffers = compiled._orig_mod.named_buffers
    print("compile:freezing=true:", run(model))
