import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return 2.0 * x


def get_inputs():
    return [torch.tensor(1.0)]


if __name__ == "__main__":
    import io
    import torch.jit.mobile

    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.trace = torch.jit._trace.trace

    model = Model().eval()
    args = tuple(get_inputs())
    expected = model(*args)
    torchscript_model = torch.jit.trace(model, args, check_trace=False)
    data = torchscript_model._save_to_buffer_for_lite_interpreter()
    lite_model = torch.jit.mobile._load_for_lite_interpreter(io.BytesIO(data))
    actual = lite_model(*args)
    print("eager:", expected)
    print("converted:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
