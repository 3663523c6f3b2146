import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.cumsum(x, 0)


def get_inputs():
    return [torch.zeros(0, 1)]


if __name__ == "__main__":
    import os

    os.environ.setdefault("PJRT_DEVICE", "CPU")
    os.environ.setdefault("XLA_ENABLE_PARAM_ALIASING", "0")

    model = Model().eval()
    args = tuple(get_inputs())
    expected = model(*args)
    import torch_xla
    xla_model = model.to("xla")
    actual = xla_model(*(x.to("xla") for x in args)).cpu()
    print("eager:", expected)
    print("converted:", actual)
