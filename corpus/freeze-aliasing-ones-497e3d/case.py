import torch


class Model(torch.nn.Module):
    def forward(self):
        a = torch.ones([1, 3]) + 2
        return (torch.ones([1, 3]), torch.ones([1, 3]), a)


def get_inputs():
    return []


if __name__ == "__main__":
    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.script = torch.jit._script.script
        torch.jit.freeze = torch.jit._freeze.freeze

    model = Model().eval()
    args = tuple(get_inputs())
    expected = model(*args)
    torchscript_model = torch.jit.script(model)
    torchscript_model = torch.jit.freeze(torchscript_model)
    actual = torchscript_model(*args)
    shared_in_eager = expected[1].untyped_storage().data_ptr() == expected[0].untyped_storage().data_ptr()
    shared = actual[1].untyped_storage().data_ptr() == actual[0].untyped_storage().data_ptr()
    assert shared == shared_in_eager, f"shared memory: {shared}, in eager: {shared_in_eager}"
