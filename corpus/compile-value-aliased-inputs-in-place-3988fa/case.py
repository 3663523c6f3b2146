import torch


class Model(torch.nn.Module):
    def forward(self, x, y, z):
        x.mul_(z)
        return y


def get_calls():
    base = torch.randn(3, 2)
    return [
        ((base, base[1:3], torch.randn(3, 2)), {}),
        ((torch.randn(3, 2), torch.randn(2, 2), torch.randn(3, 2)), {}),
    ]


if __name__ == "__main__":

    def run(model):
        for call in [0, 1]:
            torch.manual_seed(1)
            args, kwargs = get_calls()[call]
            output = model(*args)
        return output

    eager = Model().eval()
    model = Model().eval()
    model = torch.compile(model, backend='aot_eager')
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("compile:backend=aot_eager:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
