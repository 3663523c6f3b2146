import torch


@torch.library.custom_op(f'{__name__}::store', mutates_args=["out"])
def store(x: torch.Tensor, out: torch.Tensor) -> None:
    out.add_(x)


class Model(torch.nn.Module):
    def forward(self, x, y):
        store(y, x[1])
        return x


def get_inputs():
    return [torch.randn(2, 2, 2), torch.randn(2, 2)]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    compiled = torch.compile(model, dynamic=True)
    torch.manual_seed(1)
    args = tuple(get_inputs())
    actual = compiled(*args)
    print("eager:", expected)
    print("converted:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
