import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.logspace(0, x, 4, base=-1.25)


def get_inputs():
    return [torch.tensor(1.0)]


if __name__ == "__main__":
    model = Model().eval()
    args = tuple(get_inputs())
    print("eager:", model(*args))
    exported = torch.export.export(model, args, strict=False)
    exported = exported.run_decompositions()
