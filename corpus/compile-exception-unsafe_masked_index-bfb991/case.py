import torch


class Model(torch.nn.Module):
    def forward(self, x, y, z):
        return torch.ops.aten._unsafe_masked_index(x, z, [y], 6)


def get_inputs():
    return [torch.randn(2), torch.tensor([1]), torch.randn(2)]


if __name__ == "__main__":

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    model = torch.compile(model, backend='eager')
    print("compile:backend=eager:", run(model))
