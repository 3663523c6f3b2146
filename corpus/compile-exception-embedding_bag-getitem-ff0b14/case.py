import torch


class Model(torch.nn.Module):
    def forward(self, x, indices, offsets):
        a = x.clone()
        return (a, torch.embedding_bag(a, indices, offsets, False, 2, True)[0])


def get_inputs():
    return [
        torch.randn(8, 2, dtype=torch.bfloat16, requires_grad=True),
        torch.tensor([4, 6]),
        torch.tensor([0, 0]),
    ]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    compiled = torch.compile(model, backend='aot_eager', dynamic=True)
    actual = compiled(*args)
    print("eager:", expected)
    print("converted:", actual)
