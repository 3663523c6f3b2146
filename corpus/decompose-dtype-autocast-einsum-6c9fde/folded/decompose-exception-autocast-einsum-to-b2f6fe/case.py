import torch


class Model(torch.nn.Module):
    def forward(self, x):
        with torch.autocast("cpu"):
            a = torch.einsum("...ij,...kj->...ik", x, x)
        return a.to(a.dtype)


def get_inputs():
    return [torch.randn(2, 2)]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    print("eager:", model(*args))
    exported = torch.export.export(model, args, strict=False)
    exported = exported.run_decompositions()
