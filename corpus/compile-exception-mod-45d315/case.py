import operator
import torch


class Model(torch.nn.Module):
    def forward(self, x, n: int):
        return (operator.mod(n, True), x + 1)


def get_calls():
    return [((torch.randn(2), -2), {}), ((torch.randn(2), -3), {})]


if __name__ == "__main__":

    def run(model):
        for call in [0, 1]:
            torch.manual_seed(1)
            args, kwargs = get_calls()[call]
            output = model(*args)
        return output

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    model = torch.compile(model, backend='eager')
    print("compiled:", run(model))
