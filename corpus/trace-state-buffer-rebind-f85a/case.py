import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("state", torch.randn(1))

    def forward(self, x, y):
        self.state = y
        return x


def get_inputs():
    return [torch.randn(1), torch.randn(1)]


if __name__ == "__main__":
    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.trace = torch.jit._trace.trace
    def run(model):
        torch.manual_seed(1)
        args = get_inputs()
        output = model(*args)
        return {name: buffer for name, buffer in model.named_buffers() if name in kept}

    torch.manual_seed(0)
    eager = Model().eval()
    torch.manual_seed(0)
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    held = [*model.parameters(), *model.buffers()]
    held = [(x, x.detach().clone()) for x in held]
    model = torch.jit.trace(model, args, check_trace=False)
    for x, before in held:  # tracing ran the model
        if not torch.equal(x, before):
            x.data = x.data.copy_(before) if x.shape == before.shape else before
    kept = dict(model.named_buffers())
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("trace:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
