import torch


class Registry:
    pass


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        Registry.state = 3

    def forward(self):
        a = Registry.state
        Registry.state = -2
        return a


def before_call(model, index):
    pass


def get_inputs():
    return []


if __name__ == "__main__":

    def run(model):
        for _ in range(2):
            args = get_inputs()
            before_call(getattr(model, "_orig_mod", model), 0)
            output = model(*args)
        return output

    torch.set_grad_enabled(True)
    eager = Model().eval()
    expected = run(eager)
    torch.set_grad_enabled(True)
    model = Model().eval()
    model = torch.compile(model, backend='eager')
    actual = run(model)
    print("eager:", expected)
    print("compile:backend=eager:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
