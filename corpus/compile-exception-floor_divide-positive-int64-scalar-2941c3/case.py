import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        try:
            a = y // 0 + +0 + (0 + x)
        except Exception as error:
            a = "RuntimeError"
        return a


def get_inputs():
    return [torch.randn(1), torch.tensor([1])]


if __name__ == "__main__":

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    model = torch.compile(model, backend='eager')
    print("compile:backend=eager:", run(model))
