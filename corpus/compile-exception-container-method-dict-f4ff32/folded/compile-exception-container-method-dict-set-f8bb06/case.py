import torch


def step(x):
    return format({1: x}.keys())


class Model(torch.nn.Module):
    def forward(self, x):
        return (format(frozenset([4])), step(x))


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
