import torch


class Model(torch.nn.Module):
    def forward(self, x, y, z):
        a = torch.mm(y, torch.permute(x, [1, 0]).to(torch.bfloat16))
        return torch.mul(a, z)


def get_inputs():
    return [
        torch.randint(1, 4, (2, 2), dtype=torch.int8),
        torch.randn(3, 2, dtype=torch.bfloat16),
        torch.randn(2, dtype=torch.bfloat16),
    ]


if __name__ == "__main__":
    import subprocess
    import sys

    if sys.argv[1:] != ["child"]:
        status = subprocess.run([sys.executable, __file__, "child"], timeout=330).returncode
        print("exit status of the child process:", status)
        sys.exit(1 if status else 0)

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    model = torch.compile(model)
    print("compiled:", run(model))
