import collections
import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = collections.OrderedDict(dict(a=torch.nn.Tanh(), b=torch.nn.Softplus()))

    def forward(self, x):
        for a in self.layer.values():
            x = a(x)
        return x


def before_call(model, index):
    model.layer.move_to_end("ba"[index % 2])


def get_calls():
    return [((torch.randn(1),), {}), ((torch.randn(1),), {})]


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
    print("compiled:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
