import enum
import torch


class Mode(enum.Enum):
    FAST = "second"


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

    model = Model().eval()
    args = tuple(get_inputs())
    expected = model(*args)
    torchscript_model = torch.jit.script(model)
    data = torchscript_model._save_to_buffer_for_lite_interpreter()
    lite_model = torch.jit.mobile._load_for_lite_interpreter(io.BytesIO(data))
    actual = lite_model(*args)
    print("eager:", expected)
    print("converted:", actual)
