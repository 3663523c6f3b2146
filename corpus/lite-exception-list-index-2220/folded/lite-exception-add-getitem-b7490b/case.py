import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.value = "first"

    def forward(self):
        return (self.value + "x")[0]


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
    data = model._save_to_buffer_for_lite_interpreter(_save_mobile_debug_info=True)
    model = torch.jit.mobile._load_for_lite_interpreter(io.BytesIO(data))
    print("script+lite:", run(model))
