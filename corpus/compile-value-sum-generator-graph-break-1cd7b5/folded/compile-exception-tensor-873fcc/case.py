import torch


def produce2(x, y):
    while len(y) + 4:
        yield x
        x = x + torch.tensor([[1], [1]])


def produce(x, y):
    y.append((yield from produce2(x, [])))


class Model(torch.nn.Module):
    def forward(self, x):
        return produce(x, [])


def get_inputs():
    return [torch.randn(3, 2)]


if __name__ == "__main__":

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    model = torch.compile(model, backend='eager')
    print("compile:backend=eager:", run(model))
