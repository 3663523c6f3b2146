import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return 0.0 - (x + 0)


def get_inputs():
    return [torch.tensor([True])]


if __name__ == "__main__":
    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.trace = torch.jit._trace.trace
    def run(model):
        return model(*get_inputs())

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    args = tuple(get_inputs())
    model = torch.jit.trace(model, args, check_trace=False)
    print("trace:", run(model))
