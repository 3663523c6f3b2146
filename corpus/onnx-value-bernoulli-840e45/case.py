import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.bernoulli(x)


def get_inputs():
    return [torch.rand(2, 2, 2) * 0.8 + 0.1]


if __name__ == "__main__":
    # Plain torch has no short way to show this one.
    import subprocess
    import sys

    command = [sys.executable, "-m", "torchtrip", "check", __file__, "--paths", "export+onnx"]
    sys.exit(subprocess.run([*command, "--vary", "0", *sys.argv[1:]]).returncode)
