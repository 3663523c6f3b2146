import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        return torch.nn.functional.linear(x, y)


def get_inputs():
    return [torch.randn(2, 2, requires_grad=True), torch.randn(2, 2)]


if __name__ == "__main__":
    from torch.utils.mobile_optimizer import optimize_for_mobile

    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.script = torch.jit._script.script

    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    torchscript_model = torch.jit.script(model)
    torchscript_model = optimize_for_mobile(torchscript_model)
    actual = torchscript_model(*args)
    print("eager:", expected)
    print("converted:", actual)
