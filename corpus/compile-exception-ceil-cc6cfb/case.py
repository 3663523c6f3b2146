import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.ops.prims.ceil(x)


def get_inputs():
    return [torch.tensor([1, 2])]


if __name__ == "__main__":
    torch.set_default_device("cuda")

    model = Model().eval()
    args = tuple(get_inputs())
    expected = model(*args)
    compiled = torch.compile(model)
    actual = compiled(*args)
    print("eager:", expected)
    print("converted:", actual)
