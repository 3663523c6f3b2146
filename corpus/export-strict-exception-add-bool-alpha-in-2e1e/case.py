import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        y.add_(x, alpha=0)
        return y


def get_inputs():
    return [torch.rand(2, 2, 2, 2) > 0.5, torch.randint(0, 2, (2, 2, 2, 2), dtype=torch.bool)]


if __name__ == "__main__":

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    model = torch.export.export(model, args, strict=True)
    model = model.module()
    print("export-strict:", run(model))
