import torch


class Model(torch.nn.Module):
    def forward(self, x, y, z):
        a = torch.mm(y, torch.permute(x, [1, 0]).to(torch.bfloat16))
        return torch.mul(a, z)


def get_inputs():
    return [
        torch.randint(1, 4, (2, 2), dtype=torch.int8),
        torch.randn(2, 2, dtype=torch.bfloat16),
        torch.randn(2, 2, 2, dtype=torch.bfloat16),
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
