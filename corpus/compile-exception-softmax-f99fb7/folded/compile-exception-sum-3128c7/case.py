import torch


class Model(torch.nn.Module):
    def forward(self, x):
        try:
            x = x.sum(7)
        except IndexError as error:
            pass
        return x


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
