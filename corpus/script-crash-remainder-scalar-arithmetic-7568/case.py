import torch


class Model(torch.nn.Module):
    def forward(self, n: int):
        return n % n


def get_calls():
    return [((1,), {}), ((0,), {})]


if __name__ == "__main__":
    import subprocess
    import sys

    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.script = torch.jit._script.script

    if sys.argv[1:] != ["child"]:
        status = subprocess.run([sys.executable, __file__, "child"], timeout=40).returncode
        print("exit status of the child process:", status)
        sys.exit(1 if status else 0)

    def run(model):
        args, kwargs = get_calls()[1]
        return model(*args)

    eager = Model().eval()
    try:
        print("eager:", run(eager))
    except Exception as error:
        print("eager raises:", repr(error))
    model = Model().eval()
    model = torch.jit.script(model)
    try:
        print("script:", run(model))
    except Exception as error:
        print("script raises:", repr(error))
