import torch


class Model(torch.nn.Module):
    def forward(self):
        return torch.arange(False)


def get_inputs():
    return []


if __name__ == "__main__":
    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.trace = torch.jit._trace.trace

    model = Model().eval()
    args = tuple(get_inputs())
    print("eager:", model(*args))
    torchscript_model = torch.jit.trace(model, args, check_trace=False)
