import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        state = [3, 1]

        class update:
            def run(this):
                state.append(1)
        self.update, self.read = (update, lambda: [2, sum(state)])

    def forward(self):
        self.update().run()
        torch._dynamo.graph_break()
        return self.read()


def get_inputs():
    return []


if __name__ == "__main__":

    def run(model):
        return model(*get_inputs())

    eager = Model().eval()
    model = Model().eval()
    model = torch.compile(model, backend='eager')
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("compile:backend=eager:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
