import torch


if __name__ == "__main__":
    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.script = torch.jit._script.script
        torch.jit.interface = torch.jit._script.interface
        torch.jit.freeze = torch.jit._freeze.freeze


@torch.jit.interface
class Stage(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        pass


class Branch(torch.nn.Module):
    def forward(self, x):
        return x + 0


class Model(torch.nn.Module):
    layer: Stage

    def __init__(self):
        super().__init__()
        self.layer = Branch()

    def forward(self, x):
        return self.layer.forward(x)


def get_inputs():
    return [torch.randn(1)]


if __name__ == "__main__":
    import subprocess
    import sys
    import io
    import torch.jit.mobile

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
    data = model._save_to_buffer_for_lite_interpreter(_save_mobile_debug_info=True)
    model = torch.jit.mobile._load_for_lite_interpreter(io.BytesIO(data))
    print("script+freeze+lite:", run(model))
