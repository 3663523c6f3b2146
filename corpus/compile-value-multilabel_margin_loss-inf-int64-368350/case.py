import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        return torch.nn.functional.multilabel_margin_loss(x, y)


def get_inputs():
    return [torch.full((7,), float("-inf")), torch.randint(0, 5, (7,))]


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
