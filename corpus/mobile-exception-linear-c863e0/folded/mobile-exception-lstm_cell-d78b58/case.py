import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm_cell = torch.nn.LSTMCell(2, 2).to(torch.float64)

    def forward(self, x):
        return self.lstm_cell(x)


def get_inputs():
    return [torch.randn(2, dtype=torch.float64)]


if __name__ == "__main__":
    from torch.utils.mobile_optimizer import optimize_for_mobile

    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.trace = torch.jit._trace.trace

    torch.manual_seed(0)
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    torchscript_model = torch.jit.trace(model, args, check_trace=False)
    torchscript_model = optimize_for_mobile(torchscript_model)
    actual = torchscript_model(*args)
    print("eager:", expected)
    print("converted:", actual)
