import torch

COMPILER_SETTINGS = {"torch._inductor.config.constant_and_index_propagation": False}


class Model(torch.nn.Module):
    def forward(self, x):
        return x.var()


def get_inputs():
    return [torch.randn(2)]


if __name__ == "__main__":
    import torch._inductor.config

    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    torch._inductor.config.constant_and_index_propagation = False
    compiled = torch.compile(model)
    actual = compiled(*args)
    print("eager:", expected)
    print("converted:", actual)
