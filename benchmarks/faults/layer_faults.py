"""Faults in one layer of a pretrained model, which act only while it is being converted."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn import functional


def _half(layer: Any) -> Any:
    return layer.weight.half().float()


def _convolution_in_half(layer: Any, real: Any, x: Any) -> Any:
    return functional.conv2d(x, _half(layer), layer.bias, layer.stride, layer.padding)


def _linear_in_half(layer: Any, real: Any, x: Any) -> Any:
    return functional.linear(x, _half(layer), layer.bias)


def _scaled(layer: Any, real: Any, x: Any) -> Any:
    return functional.linear(x, layer.weight * 1.001, layer.bias)


def _batch_norm_eps(layer: Any, real: Any, x: Any) -> Any:
    return functional.batch_norm(x, layer.running_mean, layer.running_var, layer.weight, layer.bias, eps=1e-3)


def _layer_norm_eps(eps: float) -> Callable[..., Any]:
    return lambda layer, real, x: functional.layer_norm(x, x.shape[-1:], layer.weight, layer.bias, eps)


def _gelu(form: str) -> Callable[..., Any]:
    return lambda layer, real, x: functional.gelu(x, approximate=form)


def _without_mask(layer: Any, real: Any, x: Any, attention_mask: Any = None, **rest: Any) -> Any:
    return real(layer, x, **rest)


def _at_position_15(layer: Any, real: Any, *args: Any, **kwargs: Any) -> Any:
    """As at the end of a page of the cache. Only generation makes that the last position."""
    result, *rest = real(layer, *args, **kwargs)
    return result * (1 + 0.01 * (kwargs["position_ids"].max() == 15)), *rest


@dataclass(frozen=True)
class Fault:
    model: str
    path: str
    layer: str
    # Is given the layer, its real forward, and the arguments.
    forward: Callable[..., Any]


_ONNX, _BERT = "export+onnx", "encoder.layer"
FAULTS = {
    "conv-half": Fault("resnet18", _ONNX, "layer3.0.conv2", _convolution_in_half),
    "batch-norm-eps": Fault("resnet18", _ONNX, "layer2.1.bn1", _batch_norm_eps),
    "head-half": Fault("resnet18", "trace+freeze", "fc", _linear_in_half),
    "last-conv-half": Fault("resnet18", "export+xnnpack", "layer4.1.conv1", _convolution_in_half),
    "tanh-gelu": Fault("minilm", _ONNX, f"{_BERT}.3.intermediate.intermediate_act_fn", _gelu("tanh")),
    "default-eps": Fault("minilm", "export", f"{_BERT}.2.output.LayerNorm", _layer_norm_eps(1e-5)),
    "mask-ignored": Fault("minilm", "export", f"{_BERT}.4.attention.self", _without_mask),
    "linear-half": Fault(
        "minilm", "compile:backend=aot_eager", f"{_BERT}.1.attention.self.query", _linear_in_half
    ),
    "exact-gelu": Fault("distilgpt2_prefill", _ONNX, "transformer.h.2.mlp.act", _gelu("none")),
    "large-eps": Fault("distilgpt2_decode", "export", "lm.transformer.h.4.ln_1", _layer_norm_eps(1e-3)),
    "whisper-gelu": Fault("whisper_tiny", "onnx", "model.encoder.layers.2.activation_fn", _gelu("tanh")),
    "t5-scale": Fault("t5_small", "onnx", "decoder.block.3.layer.2.DenseReluDense.wi", _scaled),
    "dinov2-eps": Fault("dinov2_small", "onnx", "encoder.layer.5.norm2", _layer_norm_eps(1e-5)),
    "smollm2-page": Fault("smollm2", "export", "model.layers.12.self_attn", _at_position_15),
}


def planted(model: torch.nn.Module, name: str) -> torch.nn.Module:
    layer, faulty = model.get_submodule(FAULTS[name].layer), FAULTS[name].forward
    real = type(layer).forward

    def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling() or torch._C._get_tracing_state():
            return faulty(self, real, *args, **kwargs)
        return real(self, *args, **kwargs)

    layer.__class__ = type(type(layer).__name__, (type(layer),), {"forward": forward})
    return model
