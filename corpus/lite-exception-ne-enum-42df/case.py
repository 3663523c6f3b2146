import enum
import torch


class Mode(enum.Enum):
    FAST = 1


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.value = Mode.FAST

    def forward(self):
        return self.value != Mode.FAST


def get_inputs():
    return []


if __name__ == "__main__":
    import io
    import torch.jit.mobile

    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.script = torch.jit._script.script
    def run(model):
        return model(*get_inputs())

    eager = Model().eval()
    print("eager:", run(eager))
    model = Model().eval()
    model = torch.jit.script(model)
    data = model._save_to_buffer_for_lite_interpreter()
    model = torch.jit.mobile._load_for_lite_interpreter(io.BytesIO(data))
    print("script+lite:", run(model))
