import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        return torch.scatter(x, -1, y, False)


def get_inputs():
    return [torch.randn(1), torch.tensor([0])]


if __name__ == "__main__":
    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.trace = torch.jit._trace.trace

    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    print("eager:", model(*args))
    torchscript_model = torch.jit.trace(model, args, check_trace=False)
