import torch


class Model(torch.nn.Module):
    def forward(self, x, y, z):
        return torch.nn.functional.batch_norm(z, y, x).view([-1])


def get_inputs():
    return [torch.randn(1), torch.randn(1), torch.randn(2, 1, 2, 2, 2).permute(0, 1, 3, 4, 2)]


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
