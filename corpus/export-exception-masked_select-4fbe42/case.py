import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        return torch.masked_select(x, y)


def get_inputs():
    return [torch.randn(3), torch.rand(3, 3) > 0.5]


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
    model = model.module()
    print("export:", run(model))
