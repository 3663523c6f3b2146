import torch


class Model(torch.nn.Module):
    def forward(self, x, y, z):
        return torch.scatter(z, 2, y, 2.0 + x.size(0))


def get_inputs():
    return [torch.randn(1, 1), torch.tensor([[[0]]]), torch.randn(1, 1, 1)]


if __name__ == "__main__":
    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.trace = torch.jit._trace.trace
    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    model = torch.jit.trace(model, args, check_trace=False)
    print("trace:", run(model))
