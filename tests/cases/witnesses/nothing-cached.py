"""The case switches torch's caches off."""
import torch
import torch._functorch.config
import torch._inductor.config

PATH = "compile:cache=warm"


class Model(torch.nn.Module):
    def forward(self, x):
        return x.sin()


def before_call(model, index):
    torch._inductor.config.fx_graph_cache = torch._functorch.config.enable_autograd_cache = False


def get_inputs():
    return [torch.randn(3)]


TWIN = "= False", "= True"
