import torch


class Model(torch.nn.Module):
    def forward(self, x):
        a = x * 2
        b = x + 2
        torch._foreach_lerp_([a, b], [x, a], 0.5)
        return b


def get_inputs():
    return [torch.randn(2, requires_grad=True)]


if __name__ == "__main__":

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    eager = Model().eval()
    model = Model().eval()
    model = torch.compile(model, backend='aot_eager')
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("compile:backend=aot_eager:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
