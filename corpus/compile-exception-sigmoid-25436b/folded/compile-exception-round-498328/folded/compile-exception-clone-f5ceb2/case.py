import torch


class Custom(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x, y):
        return x.clone()

    @staticmethod
    def setup_context(ctx, x, y):
        pass

    @staticmethod
    def backward(ctx, x):
        return (x, None)


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.func.vmap(torch.func.grad(lambda t: Custom.apply(t, 2.0).sum()))(x)


def get_inputs():
    return [torch.randn(2)]


if __name__ == "__main__":

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    model = torch.compile(model, backend='eager')
    print("compile:backend=eager:", run(model))
