import torch


@torch.library.custom_op(f'{__name__}::store', mutates_args=["out"])
def store(x: torch.Tensor, out: torch.Tensor) -> None:
    out.add_(x)


class Model(torch.nn.Module):
    def forward(self, x, y):
        store(y, x[1])
        return x


def get_calls():
    return [
        ((torch.randn(2, 2, 3), torch.randn(2, 3)), {}),
        ((torch.randn(2, 3, 3), torch.randn(3, 3)), {}),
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
