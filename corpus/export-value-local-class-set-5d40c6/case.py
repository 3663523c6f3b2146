import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        state = set(range(3))

        class update:
            @staticmethod
            def run(*args):
                state.difference_update([0, 2])
        self.update, self.read = (update, lambda: [False, state.isdisjoint([2])])

    def forward(self):
        a = self.read()
        self.update.run()
        return a


def get_inputs():
    return []


if __name__ == "__main__":

    def run(model):
        for _ in range(2):
            args = get_inputs()
            output = model(*args)
        return output

    eager = Model().eval()
    model = Model().eval()
    args = tuple(get_inputs())
    model = torch.export.export(model, args, strict=False)
    model = model.module()
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("export:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
