import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.logspace(x, 3, 1, base=-1.25)


def get_inputs():
    return [torch.tensor(0.0)]


if __name__ == "__main__":
    model = Model().eval()
    args = tuple(get_inputs())
    expected = model(*args)
    compiled = torch.compile(model, backend='aot_eager_decomp_partition')
    actual = compiled(*args)
    print("eager:", expected)
    print("converted:", actual)
