import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return x + 2.0


def get_inputs():
    return [torch.tensor([0])]


if __name__ == "__main__":
    import io
    import torch.jit.mobile

    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.trace = torch.jit._trace.trace
    def run(model):
        return model(*get_inputs())

    eager = Model().eval()
    model = Model().eval()
    args = tuple(get_inputs())
    model = torch.jit.trace(model, args, check_trace=False)
    data = model._save_to_buffer_for_lite_interpreter()
    model = torch.jit.mobile._load_for_lite_interpreter(io.BytesIO(data))
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("trace+lite:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
