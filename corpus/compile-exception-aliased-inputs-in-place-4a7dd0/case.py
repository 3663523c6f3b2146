import torch


class Model(torch.nn.Module):
    def forward(self, x, y, z):
        y *= z
        return x.view(-1)


def get_inputs():
    base = torch.randn(4, 4)
    return [base[1:], base[:-1], torch.randn(3, 4)]


if __name__ == "__main__":

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    model = torch.compile(model, backend='aot_eager')
    print("compile:backend=aot_eager:", run(model))
