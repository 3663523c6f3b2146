import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        x.as_strided([2, 1], [0, 0]).fill_(0.0)
        return y


def get_inputs():
    return [torch.randn(2), torch.randn(2)]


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
