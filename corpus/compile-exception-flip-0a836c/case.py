import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return x.flip([0])


def get_inputs():
    return [torch.randn(())]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    compiled = torch.compile(model)
    actual = compiled(*args)
    print("eager:", expected)
    print("converted:", actual)
