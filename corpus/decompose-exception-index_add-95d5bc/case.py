import torch


class Model(torch.nn.Module):
    def forward(self, x, index, source):
        return torch.index_add(x, 0, index, source, alpha=2)


def get_inputs():
    return [torch.tensor([True]), torch.tensor([0]), torch.tensor([False])]


if __name__ == "__main__":
    model = Model().eval()
    args = tuple(get_inputs())
    expected = model(*args)
    exported = torch.export.export(model, args, strict=False)
    exported = exported.run_decompositions()
    runner = exported.module()
    actual = runner(*args)
    print("eager:", expected)
    print("converted:", actual)
