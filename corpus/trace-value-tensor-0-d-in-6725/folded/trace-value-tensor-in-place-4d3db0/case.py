import torch


class Model(torch.nn.Module):
    def forward(self, x):
        a = torch.tensor([2.0])
        a += x
        return a


def get_inputs():
    return [torch.randn(1)]


if __name__ == "__main__":
    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.trace = torch.jit._trace.trace

    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    torchscript_model = torch.jit.trace(model, args, check_trace=False)
    actual = torchscript_model(*args)
    print("eager:", expected)
    print("converted:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
