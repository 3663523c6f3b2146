import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.hardtanh = torch.nn.Hardtanh()
        self.silu = torch.nn.SiLU()

    def forward(self, x):
        return self.silu(self.hardtanh(x))


def get_inputs():
    return [
        torch.tensor(
            [
                -4.0, 0.0, -2.0, 2.0, 0.0, -2.0, -2.0, -3.0, -2.0, 0.0, -4.0, 0.0, 1.0, 0.0, 2.0,
                1.0, 2.0, 2.0, -2.0, -2.0, 0.0, -2.0, 1.0,
            ],
            requires_grad=True,
        )
    ]


if __name__ == "__main__":
    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.script = torch.jit._script.script

    model = Model().eval()
    args = tuple(get_inputs())
    (expected,) = torch.autograd.grad(model(*args).sum(), args[0])
    torchscript_model = torch.jit.script(model)
    for _ in range(2):
        (actual,) = torch.autograd.grad(torchscript_model(*args).sum(), args[0])
    print("eager:", expected)
    print("converted:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
