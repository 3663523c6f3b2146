import torch


class Model(torch.nn.Module):
    def forward(self, x, y, z):
        return torch._foreach_lerp_(x, [y, z], 2) is x


def get_inputs():
    y = torch.randn(2)
    return [[torch.randn(2), y + 1], torch.randn(2), torch.randn(2)]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    compiled = torch.compile(model, backend='eager')
    torch.manual_seed(1)
    args = tuple(get_inputs())
    actual = compiled(*args)
    print("eager:", expected)
    print("converted:", actual)
    assert repr(actual) == repr(expected)
