import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        state = [3, 1]

        class update3:
            def run(this):
                state.extend([3])
        self.update3, self.read3 = (update3, lambda: [len(state), 3])

    def forward(self, x):
        self.update3().run()
        return x + sum((b for a, b in enumerate(self.read3())))


def get_inputs():
    return [torch.randn(2)]


if __name__ == "__main__":

    def run(model):
        for _ in range(3):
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
