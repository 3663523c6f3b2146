import torch


class Model(torch.nn.Module):
    def forward(self, n: int):
        return n / n


def get_calls():
    return [((2,), {}), ((0,), {})]


if __name__ == "__main__":
    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.script = torch.jit._script.script
    def run(model):
        args, kwargs = get_calls()[1]
        return model(*args)

    eager = Model().eval()
    try:
        print("eager:", run(eager))
    except Exception as error:
        print("eager raises:", repr(error))
    model = Model().eval()
    model = torch.jit.script(model)
    try:
        print("script:", run(model))
    except Exception as error:
        print("script raises:", repr(error))
    else:
        raise AssertionError("eager raises, and the converted model does not")
