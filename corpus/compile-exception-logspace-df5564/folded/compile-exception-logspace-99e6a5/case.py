import torch


class Model(torch.nn.Module):
    def forward(self):
        return torch.logspace(-2, 5, 0, base=-0.75)


def get_inputs():
    return []


if __name__ == "__main__":
    model = Model().eval()
    args = tuple(get_inputs())
    expected = model(*args)
    compiled = torch.compile(model, backend='aot_eager_decomp_partition')
    actual = compiled(*args)
    print("eager:", expected)
    print("converted:", actual)
