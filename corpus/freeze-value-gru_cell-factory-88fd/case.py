import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gru_cell = torch.nn.GRUCell(2, 2)

    def forward(self):
        return self.gru_cell(torch.zeros((6, 2)))


def get_inputs():
    return []


if __name__ == "__main__":
    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.trace = torch.jit._trace.trace
        torch.jit.freeze = torch.jit._freeze.freeze
    def run(model):
        for _ in range(3):
            args = get_inputs()
            output = model(*args)
        return output

    torch.manual_seed(0)
    eager = Model().eval()
    torch.manual_seed(0)
    model = Model().eval()
    args = tuple(get_inputs())
    model = torch.jit.trace(model, args, check_trace=False)
    model = torch.jit.freeze(model)
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("trace+freeze:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
