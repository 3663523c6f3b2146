import torch


class Model(torch.nn.Module):
    def forward(self, x, y, z):
        a = torch.permute(y.to(torch.bfloat16), [1, 0]).expand([2, 2, 2])
        return torch.mul(torch.bmm(x.expand([2, -1, 2]), a), z + 2)


def get_inputs():
    return [
        torch.randn(2, 2, dtype=torch.bfloat16),
        torch.randint(1, 4, (2, 2), dtype=torch.int8),
        torch.randn(2, 2, dtype=torch.bfloat16),
    ]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    compiled = torch.compile(model)
    actual = compiled(*args)
    print("eager:", expected)
    print("converted:", actual)
