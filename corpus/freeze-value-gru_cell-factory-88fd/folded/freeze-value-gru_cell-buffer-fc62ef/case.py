import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gru_cell = torch.nn.GRUCell(2, 2)
        self.register_buffer("bias", torch.randn(2))

    def forward(self, x):
        return self.gru_cell(x, self.bias)


def get_inputs():
    return [torch.randn(2)]


if __name__ == "__main__":
    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.trace = torch.jit._trace.trace
        torch.jit.freeze = torch.jit._freeze.freeze

    torch.manual_seed(0)
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    torchscript_model = torch.jit.trace(model, args, check_trace=False)
    torchscript_model = torch.jit.freeze(torchscript_model)
    for _ in range(2):
        actual = torchscript_model(*args)
    print("eager:", expected)
    print("converted:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
