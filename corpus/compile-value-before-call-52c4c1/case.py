import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.relu = torch.nn.ReLU()
        self.value = None

    def forward(self, x):
        return self.relu(x)


def before_call(model, index):
    if index == 1 and model.value is None:
        model.value = model.relu.register_forward_hook(
            lambda module, args, output: output * 0.25
        ).remove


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
