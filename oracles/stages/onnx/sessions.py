"""Sessions of onnxruntime: with the user's providers and options, and for the tensors inside a graph."""

from __future__ import annotations

import ast
import collections
import importlib
import os
import types
from typing import Any

import torch

from torchtrip.oracles.eager.case import CaseError
from torchtrip.oracles.stages import saved_file
from torchtrip.oracles.stages.source import lines
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.names import leaves_module
from torchtrip.oracles.types.result import PROVIDER_FALLBACK, SESSIONS
from torchtrip.oracles.types.stage import Intermediate, Rule

FALLBACK = Rule(PROVIDER_FALLBACK, "onnxruntime does not run the model on the providers that were asked for")
_CPU, _RECORDING = "CPUExecutionProvider", "session.record_ep_graph_assignment_info"


def code(capture: Capture, *setting: object) -> str:
    """Makes `session` from `model`. `setting` has further lines that set `options`."""
    providers = _providers(capture)
    chosen = f"{list(providers.items())}, enable_fallback=0" if providers else f'["{_CPU}"]'
    return lines(
        "import onnxruntime",
        "options = onnxruntime.SessionOptions()",
        "options.intra_op_num_threads, options.log_severity_level = 1, 4",
        *(_option_line(*pair) for pair in capture.case.settings.session_options),
        *setting,
        providers and f'options.add_session_config_entry("{_RECORDING}", "1")',
        f"session = onnxruntime.InferenceSession(model, options, providers={chosen})",
    )


def _providers(capture: Capture) -> dict[str, dict[str, str]]:
    """By their full names, each with its options."""
    found = {}
    for name, *options in (text.split(":") for text in capture.case.settings.providers):
        available = importlib.import_module("onnxruntime").get_available_providers()
        spellings = name.lower(), f"{name}ExecutionProvider".lower()
        if not (full := next((other for other in available if other.lower() in spellings), None)):
            raise FALLBACK.refusal(f"this build has no {name}, only {', '.join(available)}")
        found[full] = dict(option.partition("=")[::2] for option in options)
    return found


def _option_line(name: str, text: str) -> str:
    if "." in name:
        return f"options.add_session_config_entry({name!r}, {text!r})"
    default = getattr(importlib.import_module("onnxruntime").SessionOptions(), name, None)
    kind, word = type(default), text.rpartition(".")[2]
    if word in getattr(kind, "__members__", ()):
        return f"options.{name} = onnxruntime.{kind.__name__}.{word}"
    if kind is bool and text.lower() in ("true", "false"):
        return f"options.{name} = {text.capitalize()}"
    if kind is str or (kind is int and text.isdecimal()):
        return f"options.{name} = {kind(text)!r}"
    choices = ", ".join(getattr(kind, "__members__", ())) or f"a value such as {default!r}"
    is_known = default is not None and not callable(default)
    raise CaseError(
        f"the session option {name} takes {choices}" if is_known else f"there is no session option {name}"
    )


def require_providers(session: Any, capture: Capture) -> None:
    """onnxruntime gives the CPU whatever a provider does not take, and says nothing."""
    if (asked := list(_providers(capture))) and asked != [_CPU]:
        if not hasattr(session, "get_provider_graph_assignment_info"):
            raise FALLBACK.refusal("it tells which provider has each node only from release 1.24 on")
        nodes = collections.defaultdict[str, list[str]](list)
        for part in session.get_provider_graph_assignment_info():
            nodes[part.ep_name] += [node.op_type for node in part.get_nodes()]
        shares = ", ".join(f"{len(nodes[name])} on {name}" for name in dict.fromkeys((*asked, *nodes)))
        if not nodes[asked[0]]:
            raise FALLBACK.refusal(f"its nodes are {shares}")
        if nodes[_CPU] and _CPU not in asked:
            kinds = ", ".join(list(dict.fromkeys(nodes[_CPU]))[:8])
            raise FALLBACK.refusal(f"its nodes are {shares}: {kinds}. Add the provider CPU to accept that")
        saved_file.remark(capture, f"its nodes are {shares}")
    if asked or capture.case.settings.session_options:
        capture.counts[SESSIONS] = 1


def showing_intermediates(source: str | bytes, variables: dict[str, Any], seen: list[Intermediate]) -> Any:
    onnx, runtime = map(importlib.import_module, ("onnx", "onnxruntime"))
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if isinstance(source, str):
        model = onnx.load(source, load_external_data=False)
        folder = os.path.dirname(source)
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
    else:
        model = onnx.load_from_string(source)
    made_in, read_in = {}, dict[str, list[str]]()
    for node in model.graph.node:
        scope = _scope(node)
        made_in.update(dict.fromkeys(filter(None, node.output), scope) if node.op_type != "Constant" else {})
        for name in node.input:
            read_in.setdefault(name, []).append(scope)
    names = [output.name for output in model.graph.output]
    shown = [name for name, scope in made_in.items() if leaves_module(scope, read_in.get(name, ()))]
    count, names = len(names), list(dict.fromkeys((*names, *shown)))
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names[count:])
    first = variables["session"]
    providers = [(name, first.get_provider_options()[name]) for name in first.get_providers()]
    loaded = runtime.InferenceSession(model.SerializeToString(), options, providers=providers)

    def run(wanted: None, feed: dict[str, Any]) -> Any:
        results = loaded.run(None, feed)
        seen[:] = [
            Intermediate(torch.from_numpy(value), made_in.get(name, ""), tuple(read_in.get(name, ())))
            for name, value in zip(names, results, strict=True)
            if hasattr(value, "dtype") and value.dtype.kind in "biuf"
        ]
        return results[:count]

    outputs = loaded.get_outputs()[:count]
    variables["session"] = types.SimpleNamespace(
        get_inputs=loaded.get_inputs, get_outputs=lambda: outputs, run=run
    )
    return variables["session"]


def _scope(node: Any) -> str:
    """The exporter notes the modules and then the operator. The legacy one names a node "/a/b/Add"."""
    for entry in getattr(node, "metadata_props", ()):
        if entry.key == "pkg.torch.onnx.name_scopes":
            return str(["", *ast.literal_eval(entry.value)][-2])
    return str(node.name.rpartition("/")[0].strip("/").replace("/", "."))
