import torch


class Model(torch.nn.Module):
    def forward(self, x, y, z, w, x2, x3):
        return torch.lstm(x, [y, z], [x3, w, x2, x3], False, 2, 0.0, True, False, False)


def get_inputs():
    return [
        torch.randn(2, 1, 2),
        torch.randn(2, 1, 3),
        torch.randn(2, 1, 3),
        torch.randn(2, 3),
        torch.randn(2, 3),
        torch.randn(2, 3),
    ]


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
