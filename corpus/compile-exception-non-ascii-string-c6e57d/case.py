import collections
import torch


class Model(torch.nn.Module):
    def forward(self):
        try:
            a = collections.namedtuple("\n", "B")
        except Exception:
            a = "ValueError"
        return a


def get_inputs():
    return []


if __name__ == "__main__":
    model = Model().eval()
    args = tuple(get_inputs())
    print("eager:", model(*args))
    compiled = torch.compile(model, backend='eager')
    print("compiled:", compiled(*args))
