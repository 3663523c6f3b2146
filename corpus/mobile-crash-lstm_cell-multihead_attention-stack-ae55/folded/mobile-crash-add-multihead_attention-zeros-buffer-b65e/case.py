import torch


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.multihead_attention = torch.nn.MultiheadAttention(2, 2)
        self.register_buffer("state", torch.randn(2, 1, 2))

    def forward(self, x, y):
        a = torch.zeros((1, 1, 2))
        return self.multihead_attention(a, self.state, self.state)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = Block()

    def forward(self, x):
        x.add_(2)
        return self.layer(x, x)


def get_inputs():
    return [torch.randn(2, 2)]


if __name__ == "__main__":
    import subprocess
    import sys
    from torch.utils.mobile_optimizer import optimize_for_mobile

    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.script = torch.jit._script.script

    if sys.argv[1:] != ["child"]:
        status = subprocess.run([sys.executable, __file__, "child"], timeout=40).returncode
        print("exit status of the child process:", status)
        sys.exit(1 if status else 0)

    def run(model):
        for _ in range(3):
            torch.manual_seed(1)
            args = get_inputs()
            output = model(*args)
        return output

    torch.manual_seed(0)
    eager = Model().eval()
    print("eager:", run(eager))
    torch.manual_seed(0)
    model = Model().eval()
    model = torch.jit.script(model)
    model = optimize_for_mobile(model)
    print("script+mobile:", run(model))
