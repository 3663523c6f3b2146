import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.affine_grid_generator(x, [2, 5, 1, 4, 2], True)


def get_inputs():
    return [torch.randn(2, 3, 4, requires_grad=True)]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    compiled = torch.compile(model, backend='aot_eager')
    actual = compiled(*args)
    print("eager:", expected)
    print("converted:", actual)
