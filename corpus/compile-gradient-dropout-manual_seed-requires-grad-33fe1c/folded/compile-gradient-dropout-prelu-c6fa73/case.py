import torch

COMPILER_SETTINGS = {"torch._functorch.config.activation_memory_budget": 0.2}


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.prelu = torch.nn.PReLU()

    def forward(self, x):
        return torch.nn.functional.dropout(self.prelu(x))


def get_inputs():
    return [torch.randn(3, 3)]


if __name__ == "__main__":
    # Plain torch has no short way to show this one.
    import subprocess
    import sys

    command = [sys.executable, "-m", "torchtrip", "check", __file__, "--paths", "compile:backend=aot_eager"]
    sys.exit(subprocess.run([*command, "--vary", "0", *sys.argv[1:]]).returncode)
