import torch


class Model(torch.nn.Module):
    def forward(self, x, y, z):
        return x.addcmul(z, y, value=2.0)


def get_inputs():
    return [torch.tensor([1]), torch.tensor([1]), torch.tensor([0])]


if __name__ == "__main__":

    def run(model):
        return model(*get_inputs())

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    args = tuple(get_inputs())
    model = torch.export.export(model, args, strict=False)
    model = model.run_decompositions()
    model = model.module()
    print("export+decompose:", run(model))
