import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.ops.prims.ceil(x)


def get_inputs():
    return [torch.tensor([1, 2])]


if __name__ == "__main__":

    def run(model):
        return model(*get_inputs())

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    model = torch.compile(model)
    print("compile:", run(model))
