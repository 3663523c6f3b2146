import operator
import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        return operator.rshift(y, x)


def get_inputs():
    return [torch.tensor([1]), torch.tensor([True])]


if __name__ == "__main__":
    model = Model().eval()
    args = tuple(get_inputs())
    print("eager:", model(*args))
    compiled = torch.compile(model, backend='eager')
    print("compiled:", compiled(*args))
