import torch


class Model(torch.nn.Module):
    def forward(self, x, y, z, w):
        a = x.permute([0, 2, 1, 3])
        b = torch.matmul(a, y.permute([0, 2, 1, 3]).permute(0, 1, 3, 2))
        return b.add(w).softmax(dim=-1).matmul(z.permute([0, 2, 1, 3]))


def get_inputs():
    return [
        torch.randn(2, 2, 2, 2), torch.randn(2, 2, 2, 2), torch.randn(2, 2, 2, 2), torch.randn(1)
    ]


if __name__ == "__main__":

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    model = torch.compile(model)
    print("compile:", run(model))
