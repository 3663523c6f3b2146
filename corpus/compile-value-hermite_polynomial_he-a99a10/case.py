import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        return torch.special.hermite_polynomial_he(x, y)


def get_inputs():
    return [torch.tensor([-11.0]), torch.tensor([43.0])]


if __name__ == "__main__":

    def run(model):
        return model(*get_inputs())

    eager = Model().eval()
    model = Model().eval()
    model = torch.compile(model)
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("compile:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
