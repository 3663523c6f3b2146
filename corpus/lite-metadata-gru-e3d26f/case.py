import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = torch.nn.GRU(2, 2)

    def forward(self, x):
        return self.gru(x)


def get_inputs():
    return [torch.randn(2, 2)]


if __name__ == "__main__":
    import io
    import torch.jit.mobile
    import pickle
    import zipfile

    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.script = torch.jit._script.script

    torch.manual_seed(0)
    model = Model().eval()
    model = torch.jit.script(model)
    data = model._save_to_buffer_for_lite_interpreter(_save_mobile_debug_info=True)
    model = torch.jit.mobile._load_for_lite_interpreter(io.BytesIO(data))
    archive = zipfile.ZipFile(io.BytesIO(data))
    rows = pickle.loads(archive.read(next(name for name in archive.namelist() if "callstack_debug" in name)))
    stacks = [stack for _, _, operator, stack in rows if operator == "aten::size"]
    print("each aten::size should be credited to its caller. The call stacks are:", *stacks, sep="\n")
    assert stacks and all(repr(name) in repr(stack) for stack in stacks for name in ['gru'])
