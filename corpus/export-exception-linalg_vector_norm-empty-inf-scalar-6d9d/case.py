import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.linalg.vector_norm(x, float("inf"), [-2])


def get_inputs():
    return [torch.zeros(0, 2, 2)]


if __name__ == "__main__":

    def run(model):
        return model(*get_inputs())

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    args = tuple(get_inputs())
    model = torch.export.export(model, args, strict=False)
    model = model.module()
    print("export:", run(model))
