import torch


class Model(torch.nn.Module):
    def forward(self):
        a = torch.tensor(-0.25)
        a.lt_(0)
        return a


def get_inputs():
    return []


if __name__ == "__main__":
    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.trace = torch.jit._trace.trace

    model = Model().eval()
    args = tuple(get_inputs())
    expected = model(*args)
    torchscript_model = torch.jit.trace(model, args, check_trace=False)
    actual = torchscript_model(*args)
    print("eager:", expected)
    print("converted:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
