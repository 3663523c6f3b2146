import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("state", torch.randn(3, 3))
        self.register_buffer("state2", torch.randn(()))

    def forward(self, x):
        a = torch.nn.functional.linear(x, self.state)
        return torch.where(torch.gt(a, 0), a, torch.mul(a, self.state2))


def get_calls():
    return [((torch.randn(3, 3),), {}), ((torch.randn(2, 3),), {})]


if __name__ == "__main__":
    import torch._inductor.config

    def run(model):
        for call in [0, 1]:
            torch.manual_seed(1)
            args, kwargs = get_calls()[call]
            output = model(*args)
        return output

    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    eager = Model().eval()
    print("eager:", run(eager))
    torch.manual_seed(0)
    model = Model().eval()
    torch._inductor.config.freezing = True
    model = torch.compile(model)
    print("compile:freezing=true:", run(model))
