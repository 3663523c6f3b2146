import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        return torch.nn.functional.multilabel_margin_loss(x, y, reduction="none")


def get_inputs():
    return [torch.randn(4), torch.randint(1, 4, (4,))]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    compiled = torch.compile(model, backend='aot_eager')
    actual = compiled(*args)
    print("eager:", expected)
    print("converted:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
