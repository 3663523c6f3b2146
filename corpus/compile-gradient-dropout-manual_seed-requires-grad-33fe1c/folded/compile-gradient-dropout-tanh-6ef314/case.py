import torch

COMPILER_SETTINGS = {"torch._functorch.config.activation_memory_budget": 0.6}


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.nn.functional.dropout(x.tanh())


def get_inputs():
    return [torch.randn(6, requires_grad=True)]


if __name__ == "__main__":
    # Plain torch has no short way to show this one.
    import subprocess
    import sys

    command = [sys.executable, "-m", "torchtrip", "check", __file__, "--paths", "compile:backend=aot_eager"]
    sys.exit(subprocess.run([*command, "--vary", "0", *sys.argv[1:]]).returncode)
