import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("state", torch.randn(1))
        self.register_buffer("state2", torch.randn(1))

    def step(self, x):
        return x.addcdiv(self.state, self.state2, value=2)

    def forward(self, x, y):
        return torch.func.jvp(self.step, (x,), (y,))


def get_inputs():
    return [torch.randn(2), torch.randn(2)]


if __name__ == "__main__":
    import subprocess
    import sys

    if sys.argv[1:] != ["child"]:
        status = subprocess.run([sys.executable, __file__, "child"], timeout=60).returncode
        print("exit status of the child process:", status)
        sys.exit(1 if status else 0)

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    torch.manual_seed(0)
    eager = Model().eval()
    print("eager:", run(eager))
    torch.manual_seed(0)
    model = Model().eval()
    model = torch.compile(model, backend='aot_eager')
    print("compile:backend=aot_eager:", run(model))
