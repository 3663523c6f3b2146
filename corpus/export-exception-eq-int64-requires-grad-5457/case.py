import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        x.view(-1).eq_(y)
        return x


def get_inputs():
    return [torch.tensor([1]), torch.randn(1).requires_grad_()]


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
