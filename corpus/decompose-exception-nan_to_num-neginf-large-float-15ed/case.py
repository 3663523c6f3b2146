import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.nan_to_num(x, neginf=1e300)


def get_inputs():
    return [torch.randn(2)]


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
