import torch


class Model(torch.nn.Module):
    def forward(self):
        return torch.logspace(2.0, 0.0, 0, base=-0.75)


def get_inputs():
    return []


if __name__ == "__main__":
    model = Model().eval()
    args = tuple(get_inputs())
    print("eager:", model(*args))
    exported = torch.export.export(model, args, strict=False)
    exported = exported.run_decompositions()
