import torch


class Model(torch.nn.Module):
    def forward(self, x, start):
        return torch.narrow(x, 1, start, 0)


def get_inputs():
    return [torch.randint(1, 4, (2, 2)), torch.tensor(0)]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    print("eager:", model(*args))
    exported = torch.export.export(model, args, strict=False)
