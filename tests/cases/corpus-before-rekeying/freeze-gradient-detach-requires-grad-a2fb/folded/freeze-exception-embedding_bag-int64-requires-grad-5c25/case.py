import torch


class Model(torch.nn.Module):
    def forward(self, x, y, z):
        return torch.nn.functional.embedding_bag(x, y, offsets=z, max_norm=1.0)


def get_inputs():
    return [torch.randn(1, 1).requires_grad_(), torch.tensor([0]), torch.tensor([0])]


if __name__ == "__main__":

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    model = torch.jit.trace(model, args, check_trace=False)
    model = torch.jit.freeze(model)
    print("trace+freeze:", run(model))
