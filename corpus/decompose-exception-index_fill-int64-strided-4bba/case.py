import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        return x.index_fill(-3, y, 7)


def get_inputs():
    return [torch.randn(10).as_strided((4, 1, 1), (3, 3, 1)), torch.tensor([3])]


if __name__ == "__main__":

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    model = torch.export.export(model, args, strict=False)
    model = model.run_decompositions()
    model = model.module()
    print("export+decompose:", run(model))
