import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.cat([torch.view_as_real(x)])


def get_inputs():
    return [torch.randn((), dtype=torch.complex64)]


if __name__ == "__main__":
    import torch.utils._pytree as pytree
    import subprocess
    import sys
    import os

    if sys.argv[1:] != ["child"]:
        status = subprocess.run([sys.executable, __file__, "child"], timeout=60).returncode
        print("exit status of the child process:", status)
        sys.exit(1 if status else 0)

    def run(model, device):
        torch.manual_seed(1)
        args = get_inputs()
        return model(*pytree.tree_map_only(torch.Tensor, lambda tensor: tensor.to(device), args))

    model = Model().eval()
    os.environ.setdefault("PJRT_DEVICE", "CPU")
    import torch_xla
    model = model.to("xla")
    eager = Model().eval()
    print("eager:", run(eager, "cpu"))
    print("xla:", run(model, "xla"))
