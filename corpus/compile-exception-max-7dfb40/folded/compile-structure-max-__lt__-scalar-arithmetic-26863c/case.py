import torch


class Item:
    def __lt__(self, x):
        return False


class Model(torch.nn.Module):
    def forward(self, x, n: int):
        try:
            a = max(True, False, n)
        except Exception as error:
            a = type(error).__name__
        return (a, max([Item(), x]))


def get_calls():
    return [((torch.randn(2), 3), {}), ((torch.randn(2), 4), {})]


if __name__ == "__main__":
    # Plain torch has no short way to show this one.
    import subprocess
    import sys

    command = [sys.executable, "-m", "torchtrip", "check", __file__, "--paths", "compile:backend=eager"]
    sys.exit(subprocess.run([*command, "--vary", "0", *sys.argv[1:]]).returncode)
