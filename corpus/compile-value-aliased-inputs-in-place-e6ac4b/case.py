import torch


class Model(torch.nn.Module):
    def forward(self, x, y, z, w):
        a = w + 2
        z += 2.0
        return (x + y, a)


def get_calls():
    base2 = torch.randn(4, 3)
    return [
        ((torch.randn(4, 4), torch.randn(4, 4), torch.randn(4, 3)[:, 1], torch.randn(3)), {}),
        ((torch.randn(4, 4), torch.randn(4, 4), base2[:, 1], base2[1]), {}),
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
    model = torch.compile(model)
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("compile:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
