import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(2, 2)

    def forward(self, x):
        a = self.linear(x)
        torch._dynamo.graph_break()
        return torch.nn.functional.hardswish(a, inplace=True)


def get_inputs():
    return [torch.randn(2)]


if __name__ == "__main__":
    torch.manual_seed(0)
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    compiled = torch.compile(model, backend='aot_eager_decomp_partition')
    actual = compiled(*args)
    print("eager:", expected)
    print("converted:", actual)
