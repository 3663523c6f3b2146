import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.multi_label_margin_loss = torch.nn.MultiLabelMarginLoss(reduction="none")

    def forward(self, x, y, z):
        a = y
        a *= self.multi_label_margin_loss(z, x)
        return a


def get_inputs():
    return [torch.randint(1, 4, (4,)), torch.randn(()), torch.randn(4)]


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
