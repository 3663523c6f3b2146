import torch


if __name__ == "__main__":
    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.script = torch.jit._script.script
        torch.jit.freeze = torch.jit._freeze.freeze
        torch.jit.fork = torch.jit._async.fork
        torch.jit.wait = torch.jit._async.wait


class Model(torch.nn.Module):
    def step(self, x):
        return torch.zeros((5,))

    def forward(self, x):
        return torch.jit.wait(torch.jit.fork(self.step, x))


def get_inputs():
    return [torch.randn(2)]


if __name__ == "__main__":
    import subprocess
    import sys

    if sys.argv[1:] != ["child"]:
        status = subprocess.run([sys.executable, __file__, "child"], timeout=40).returncode
        print("exit status of the child process:", status)
        sys.exit(1 if status else 0)

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    model = torch.jit.script(model)
    model = torch.jit.freeze(model)
    print("script+freeze:", run(model))
