import torch


class Model(torch.nn.Module):
    def forward(self, x, grad_outputs):
        return torch.autograd.grad(x.sigmoid() * x, x, grad_outputs, create_graph=True)


def get_inputs():
    return [torch.randn(2, requires_grad=True), torch.randn(2)]


if __name__ == "__main__":
    # Plain torch has no short way to show this one.
    import subprocess
    import sys

    command = [sys.executable, "-m", "torchtrip", "check", __file__, "--paths", "compile:backend=aot_eager:dynamic=true"]
    sys.exit(subprocess.run([*command, "--vary", "0", *sys.argv[1:]]).returncode)
