"""An attribute whose class has a generated method, as a dataclass has."""
import torch

PATH = "script"


class Config:
    __init__ = eval("lambda self: None")


class Model(torch.nn.Module):
    config: Config

    def __init__(self):
        super().__init__()
        self.config = Config()

    def forward(self, x):
        return x * 2


def get_inputs():
    return [torch.randn(3)]


TWIN = "    __init__ = eval(\"lambda self: None\")", "    def __init__(self):\n        pass"
