import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        y.expand([1, 3, -1]).zero_()
        return x


def get_inputs():
    return [torch.randn(1), torch.tensor([False])]


if __name__ == "__main__":

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    model = torch.compile(model, backend='aot_eager')
    print("compile:backend=aot_eager:", run(model))
