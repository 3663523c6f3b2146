import torch


class Model(torch.nn.Module):
    def forward(self, x):
        a = x + 2
        a.unsqueeze_(-2)
        return a.shape[3]


def get_inputs():
    return [torch.randn(1, 1, 1)]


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
