import torch


class Model(torch.nn.Module):
    def forward(self, x, n: float):
        return torch.copysign(x, torch.tensor(n))


def get_inputs():
    return [torch.randn(2), -0.0]


if __name__ == "__main__":

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    eager = Model().eval()
    model = Model().eval()
    model = torch.compile(model, backend='aot_eager', dynamic=True)
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("compile:backend=aot_eager:dynamic=true:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
