import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        state2 = [3, 1]

        class update2:
            def __init__(this):
                state2.insert(9, 3)
        self.value = update2
        self.value2 = lambda: state2

    def forward(self, x):
        self.value()
        return x + sum(self.value2())


def get_inputs():
    return [torch.randn(2)]


if __name__ == "__main__":

    def run(model):
        for _ in range(2):
            torch.manual_seed(1)
            args = get_inputs()
            output = model(*args)
        return output

    eager = Model().eval()
    model = Model().eval()
    model = torch.compile(model, backend='eager')
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("compile:backend=eager:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
