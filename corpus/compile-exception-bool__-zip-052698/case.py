import torch


class Item:
    def __bool__(self):
        return False


class Model(torch.nn.Module):
    def forward(self):
        return zip("AAa1,ba", "Aa", strict=Item())


def get_inputs():
    return []


if __name__ == "__main__":
    model = Model().eval()
    args = tuple(get_inputs())
    expected = model(*args)
    compiled = torch.compile(model, backend='eager')
    actual = compiled(*args)
    print("eager:", expected)
    print("converted:", actual)
