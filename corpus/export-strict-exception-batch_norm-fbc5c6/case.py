import torch

TRAINING = True


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = torch.nn.BatchNorm2d(2, momentum=None)

    def forward(self, x):
        return self.norm(x)


def get_inputs():
    return [torch.randn(2, 2, 2, 2)]


if __name__ == "__main__":

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    eager = Model().train()
    print("eager:", run(eager))
    model = Model().train()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    model = torch.export.export(model, args, strict=True)
    model = model.module()
    print("export-strict:", run(model))
