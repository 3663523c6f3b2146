import operator
import torch


class Model(torch.nn.Module):
    def forward(self, n: float):
        return (torch.zeros((3,)), operator.pow(n, True))


def get_calls():
    return [((1.0,), {}), ((-2.0,), {})]


if __name__ == "__main__":

    def run(model):
        for call in [0, 1]:
            args, kwargs = get_calls()[call]
            output = model(*args)
        return output

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    model = torch.compile(model, backend='eager')
    print("compiled:", run(model))
