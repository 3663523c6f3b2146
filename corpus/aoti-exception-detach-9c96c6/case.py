import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(2))

    def forward(self, x):
        self.weight.detach().mul_(0.5)
        return x


def get_inputs():
    return [torch.randn(2)]


if __name__ == "__main__":
    import torch._inductor

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    torch.manual_seed(0)
    eager = Model().eval()
    print("eager:", run(eager))
    torch.manual_seed(0)
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    model = torch.export.export(model, args, strict=False)
    model = torch._inductor.aoti_compile_and_package(model)
    model = torch._inductor.aoti_load_package(model)
    print("export+aoti:", run(model))
