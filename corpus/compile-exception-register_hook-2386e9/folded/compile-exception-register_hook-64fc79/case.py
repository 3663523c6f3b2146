import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(1))

    def forward(self, x):
        handle = (x * self.weight).register_hook(lambda grad: grad)
        handle.remove()
        return x


def get_inputs():
    return [torch.randn(2)]


if __name__ == "__main__":
    # Plain torch has no short way to show this one.
    import subprocess
    import sys

    command = [sys.executable, "-m", "torchtrip", "check", __file__, "--paths", "compile:backend=eager"]
    sys.exit(subprocess.run([*command, "--vary", "0", *sys.argv[1:]]).returncode)
