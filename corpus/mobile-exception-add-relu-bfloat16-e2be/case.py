import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.relu = torch.nn.ReLU()

    def forward(self, x, y):
        for a in y:
            x = x + a
            x = self.relu(x)
        return x


def get_inputs():
    return [torch.randn(1, dtype=torch.bfloat16), torch.randn(1)]


if __name__ == "__main__":
    from torch.utils.mobile_optimizer import optimize_for_mobile

    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.script = torch.jit._script.script
    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    model = torch.jit.script(model)
    model = optimize_for_mobile(model)
    print("script+mobile:", run(model))
