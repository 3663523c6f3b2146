import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        return torch.nn.functional.conv_transpose2d(x, y)


def get_inputs():
    return [torch.randn(2, 2, 2), torch.randn(2, 1, 2, 2)]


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
