import types
import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = types.SimpleNamespace()

    def forward(self, x):
        return x + len(vars(self.layer.setting))


def before_call(model, index):
    model.layer.setting = [types.SimpleNamespace(gain=2), types.SimpleNamespace()][index % 2]


def get_calls():
    return [((torch.randn(2),), {}), ((torch.randn(2),), {})]


if __name__ == "__main__":

    def run(model):
        for call in [0, 1]:
            torch.manual_seed(1)
            args, kwargs = get_calls()[call]
            before_call(getattr(model, "_orig_mod", model), call)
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
