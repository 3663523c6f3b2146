import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        with torch.no_grad():
            x.add_(y)
        return x


def get_inputs():
    return [torch.randn(2, requires_grad=True), torch.randn(1)]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    exported = torch.export.export(model, args, strict=False)
    exported = exported.run_decompositions()
    runner = exported.module()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    actual = runner(*args)
    print("eager:", expected)
    print("converted:", actual)
