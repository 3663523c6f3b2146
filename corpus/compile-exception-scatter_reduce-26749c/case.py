import torch


class Model(torch.nn.Module):
    def forward(self, x, y, z):
        return y.scatter_reduce(1, z, x, "amax")


def get_inputs():
    return [torch.randn(3, 2), torch.randn(3, 2, requires_grad=True), torch.tensor([[1], [0]])]


if __name__ == "__main__":

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    model = torch.compile(model, backend='aot_eager')
    print("compile:backend=aot_eager:", run(model))
