"""Writes the `__main__` block that shows a finding under plain python.

It offers several blocks, the shortest first. The controller keeps the first that fails for the right
reason, and whose control (the same block with nothing converted) passes.
"""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable, Iterator
from typing import Any

import torch

from torchtrip.oracles import paths, trees
from torchtrip.oracles.case import INPUT_SEED, MODEL_SEED, RUN_SEED, seed
from torchtrip.oracles.observe import REPEATS
from torchtrip.oracles.reference import Reference
from torchtrip.oracles.stage import Aspect
from torchtrip.oracles.stages import all_stages, capturing, dynamic, handover
from torchtrip.oracles.verdicts import Kind, Result

_COMPARISONS = (
    "torch.testing.assert_close(actual, expected, equal_nan=True{device})",
    "torch.testing.assert_close(actual, expected, rtol=1e-6, atol=0, equal_nan=True{device})",
    "torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True{device})",
    "assert repr(actual) == repr(expected)",
)
_LEAVES = "[leaf for leaf in pytree.tree_leaves({}) if torch.is_tensor(leaf)]"
_IN_CHILD = """\
import subprocess
import sys

if sys.argv[1:] != ["child"]:
    status = subprocess.run([sys.executable, __file__, "child"], timeout={timeout:g}).returncode
    print("exit status of the child process:", status)
    sys.exit(1 if status else 0)

"""
_HANDOVER = """\
import subprocess
import sys
import tempfile

# Give the python of the torch that saves as the first argument.
if sys.argv[1] == "--save":
    file = sys.argv[2]
{saving}
    sys.exit()
with tempfile.NamedTemporaryFile(suffix=".pt2") as saved:
    file = saved.name
    subprocess.run([sys.argv[1], __file__, "--save", file], check=True)
{loading}"""


def candidates(
    reference: Reference, result: Result, timeout: float, handed_over: bool
) -> list[dict[str, Any]]:
    writer = _Writer(reference, result, handed_over)
    prefix = _IN_CHILD.format(timeout=timeout) if result.kind in (Kind.CRASH, Kind.HANG) else ""
    return [
        {"block": _block(prefix + body(True)), "control": _block(body(False))} for body in writer.bodies()
    ]


def _block(body: str) -> str:
    if "pytree." in body:
        body = "import torch.utils._pytree as pytree\n\n" + body
    body = re.sub(r"\n{3,}", "\n\n", body.strip())
    return f'if __name__ == "__main__":\n{"" if not body.startswith("def ") else chr(10)}{_indent(body)}\n'


def _indent(text: str) -> str:
    return textwrap.indent(text, "    ")


def _lines(*lines: str | bool) -> str:
    return "\n".join(line for line in lines if isinstance(line, str) and line)


def _draws_random_numbers(build: Callable[[], Any], value: int) -> bool:
    build()
    after = torch.get_rng_state()
    seed(value)
    return not torch.equal(after, torch.get_rng_state())


class _Writer:
    def __init__(self, reference: Reference, result: Result, handed_over: bool) -> None:
        self._reference, self._result, self._handed_over = reference, result, handed_over
        self._case = case = reference.case
        self._path = result.blamed or result.path
        self._stages = paths.resolve(self._path, all_stages())
        self._on_device = any(stage.place for stage in self._stages)
        self._flat = any(Aspect.STRUCTURE in stage.loses for stage in self._stages)
        self._has_calls = "get_calls" in case.namespace
        self._has_keywords = any(call.kwargs for call in case.calls())
        self._random_model = _draws_random_numbers(case.model, MODEL_SEED)
        self._random_inputs = _draws_random_numbers(case.calls, INPUT_SEED)
        self._arguments = "*args, **kwargs" if self._has_keywords else "*args"

    def bodies(self) -> Iterator[Callable[[bool], str]]:
        """Each body is a function of whether it converts the model."""
        kind = self._result.kind
        for schedule in self._schedules():
            if kind in (Kind.EXCEPTION, Kind.CRASH, Kind.HANG):
                for seen in ("output", "gradients")[: 1 + bool(self._reference.runs[0].gradients)]:
                    yield lambda converts, s=schedule, w=seen: self._failing(s, w, converts)  # type: ignore[misc]
            elif kind is Kind.MISSING_EXCEPTION:
                yield lambda converts, s=schedule: self._not_raising(s, converts)  # type: ignore[misc]
            elif kind is Kind.HOST_SYNC:
                yield lambda converts, s=schedule: self._syncing(s, converts)  # type: ignore[misc]
            elif kind is Kind.METADATA:
                yield self._interface_left
            else:
                for comparison in _COMPARISONS:
                    yield lambda converts, s=schedule, c=comparison: self._differing(s, c, converts)  # type: ignore[misc]

    def _schedules(self) -> list[list[int]]:
        failing = self._result.failing_call
        last = len(self._case.calls()) - 1 if failing is None else failing
        history = [call for call in range(last) for _ in range(REPEATS)]
        options = [[last], [last] * REPEATS, [*history, last], [*history, *[last] * REPEATS], [last] * 2]
        return [option for position, option in enumerate(options) if option not in options[:position]]

    def _model(self, name: str) -> str:
        names = self._case.namespace
        initial = "*get_init_inputs()" if "get_init_inputs" in names else ""
        build = "get_model()" if "get_model" in names else f"Model({initial})"
        return _lines(
            self._random_model and f"torch.manual_seed({MODEL_SEED})",
            f"{name} = {build}.{'train' if self._case.training else 'eval'}()",
        )

    def _inputs(self, call: int | str, *, as_tuple: bool = False) -> str:
        lone = not self._has_calls and isinstance(self._case.namespace["get_inputs"](), torch.Tensor)
        given = "(get_inputs(),)" if lone else "tuple(get_inputs())" if as_tuple else "get_inputs()"
        needs_tuple = as_tuple and self._has_calls and not isinstance(self._raw_arguments(), tuple)
        return _lines(
            self._random_inputs and f"torch.manual_seed({INPUT_SEED})",
            f"args, kwargs = get_calls()[{call}]" if self._has_calls else f"args = {given}",
            needs_tuple and "args = tuple(args)",
        )

    def _raw_arguments(self) -> Any:
        return next(iter(self._case.namespace["get_calls"]()))[0]

    def _conversion(self) -> str:
        steps = [self._code_of(position) for position in range(len(self._stages))]
        if self._handed_over:
            saving, loading = handover.CODE[self._stages[-1].name, self._stages[-1].takes]
            steps = [_HANDOVER.format(saving=_indent(_lines(*steps[:-1], saving)), loading=_indent(loading))]
        code = _lines(*steps, self._stages[-1].runner_code, self._keyword_adapter())
        shapes = dynamic.dynamic_shapes_source(self._case) if "dynamic_shapes" in code else "None"
        if shapes == "None":
            code = code.replace(", dynamic_shapes=dynamic_shapes", "")
        if not self._has_keywords:
            code = code.replace(", args, kwargs", ", args")
        return _lines(
            bool(re.search(r"\b(kw)?args\b", code)) and self._inputs(0, as_tuple=True),
            "kwargs" in code and not self._has_calls and "kwargs = {}",
            "dynamic_shapes" in code and f"dynamic_shapes = {shapes}",
            code,
        )

    def _code_of(self, position: int) -> str:
        stage = self._stages[position]
        if stage.name != "trace":
            return stage.code
        code, example = stage.code, self._case.calls()[0]
        if example.kwargs:
            names = capturing.positional_names(self._case.model())[: len(example.args)]
            inputs = f"{{**kwargs, **dict(zip({names}, args))}}" if names else "kwargs"
            code = code.replace("model, args", f"model, example_kwarg_inputs={inputs}")
        output = self._reference.runs[0].output.values()
        if not any(isinstance(node, trees.Branch) and node.kind != "tuple" for node in output):
            code = code.replace(", strict=False", "")
        if not self._reference.stateful:
            return code
        return _lines(
            "state = [(tensor, tensor.detach().clone()) for tensor in model.state_dict().values()]",
            code,
            "for tensor, before in state:  # tracing has run the model once",
            "    tensor.copy_(before)",
        )

    def _keyword_adapter(self) -> str:
        """A lite module takes no keywords, and a keyword trace takes no positions."""
        if not self._has_keywords:
            return ""
        names = capturing.positional_names(self._case.model())
        if self._stages[-1].gives == "lite":
            given = {name for call in self._case.calls() for name in capturing.by_keyword(call, names)}
            order = [name for name in names if name in given]
            call = f"converted(*args, *(kwargs[name] for name in {order}[len(args) :] if name in kwargs))"
        elif self._stages[0].name == "trace" and any(call.args for call in self._case.calls()):
            call = f"converted(**dict(zip({names}, args)), **kwargs)"
        else:
            return ""
        return f"converted = model\nmodel = lambda *args, **kwargs: {call}"

    def _runner(self, schedule: list[int], seen: str) -> str:
        """The source of `run(model)`, which returns what the last call shows."""
        varies = len(set(schedule)) > 1
        move = "tensor.detach().to(device).requires_grad_(tensor.requires_grad)"
        if not self._reference.runs[0].gradients:
            move = "tensor.to(device)"
        moved = "(args, kwargs)" if self._has_keywords else "args"
        uses_rng = _draws_random_numbers(self._call_once, RUN_SEED)
        call = _lines(
            self._inputs("call" if varies else schedule[0]),
            self._on_device
            and f"{moved.strip('()')} = pytree.tree_map_only(torch.Tensor, lambda tensor: {move}, {moved})",
            uses_rng and f"torch.manual_seed({RUN_SEED})",
            f"output = model({self._arguments})",
            seen == "gradients" and self._backward(moved),
        )
        if len(schedule) > 1:
            loop = f"for call in {schedule}:" if varies else f"for _ in range({len(schedule)}):"
            call = f"{loop}\n{_indent(call)}"
        shown = {
            "output": _LEAVES.format("output") if self._flat else "output",
            "inputs": moved,
            "state": "{name: buffer for name, buffer in model.named_buffers() if name in kept}",
            "gradients": "[torch.zeros_like(leaf) if grad is None else grad for leaf, grad in zip(leaves, grads)]",
            "aliases": "[memory.index(address) for address in memory]  # the first tensor with the same memory",
        }[seen]
        if seen == "aliases":
            tensors = _LEAVES.format(f"({moved.strip('()')}, output)")
            call += f"\ntensors = {tensors}\nmemory = [t.untyped_storage().data_ptr() for t in tensors if t.numel()]"
        head = "def run(model, device):" if self._on_device else "def run(model):"
        return f"{head}\n{_indent(call)}\n    return {shown}\n\n"

    def _call_once(self) -> None:
        model, call = self._case.model(), self._case.calls()[0]
        seed(RUN_SEED)
        if not self._reference.runs[0].error:
            with torch.set_grad_enabled(not self._case.no_grad):
                model(*call.args, **call.kwargs)

    @staticmethod
    def _backward(inputs: str) -> str:
        needing = "[t for t in pytree.tree_leaves({}) if torch.is_tensor(t) and t.requires_grad]"
        return _lines(
            f"leaves = {needing.format(inputs)}",
            f"roots = {needing.format('output')}",
            "weights = [torch.linspace(0.5, 1.5, root.numel()).reshape(root.shape).to(root) for root in roots]",
            "grads = torch.autograd.grad(roots, leaves, weights, allow_unused=True) if roots else [None] * len(leaves)",
        )

    def _run(self, name: str, converted: bool) -> str:
        device = f', "{"xla" if converted else "cpu"}"' if self._on_device else ""
        return f"run({name}{device})"

    def _start(self, schedule: list[int], seen: str) -> str:
        return self._runner(schedule, seen) + "torch.set_grad_enabled(False)\n" * self._case.no_grad

    def _converted(self, converts: bool) -> str:
        return _lines(self._model("model"), converts and self._conversion())

    def _differing(self, schedule: list[int], comparison: str, converts: bool) -> str:
        kinds = {Kind.MUTATION: "inputs", Kind.STATE: "state", Kind.GRADIENT: "gradients"}
        seen = {**kinds, Kind.ALIASING: "aliases"}.get(self._result.kind or Kind.VALUE, "output")
        return self._start(schedule, seen) + _lines(
            self._model("eager"),
            self._converted(converts),
            seen == "state" and "kept = dict(model.named_buffers())",
            f"expected, actual = {self._run('eager', False)}, {self._run('model', converts)}",
            'print("eager:", expected)',
            f'print("{self._path}:", actual)',
            comparison.format(device=", check_device=False" * self._on_device),
        )

    def _eager_outcome(self, schedule: list[int]) -> str:
        show = f'print("eager:", {self._run("eager", False)})'
        if any(self._reference.first_runs[call].error for call in schedule):
            show = f'try:\n    {show}\nexcept Exception as error:\n    print("eager raises:", repr(error))'
        return _lines(self._model("eager"), show)

    def _failing(self, schedule: list[int], seen: str, converts: bool) -> str:
        show = f'print("{self._path}:", {self._run("model", converts)})'
        if any(self._reference.first_runs[call].error for call in schedule):
            show = f'try:\n    {show}\nexcept Exception as error:\n    print("{self._path} raises:", repr(error))'
        return self._start(schedule, seen) + _lines(
            self._eager_outcome(schedule), self._converted(converts), show
        )

    def _not_raising(self, schedule: list[int], converts: bool) -> str:
        return self._start(schedule, "output") + _lines(
            self._eager_outcome(schedule),
            self._converted(converts),
            f'try:\n    print("{self._path}:", {self._run("model", converts)})',
            f'except Exception as error:\n    print("{self._path} raises:", repr(error))',
            'else:\n    raise AssertionError("eager raises, and the converted model does not")',
        )

    def _syncing(self, schedule: list[int], converts: bool) -> str:
        return self._start(schedule, "output") + _lines(
            self._converted(converts),
            "import torch_xla.debug.metrics as metrics",
            "metrics.clear_all()",
            self._run("model", converts),
            'transfers = (metrics.metric_data("TransferFromDeviceTime") or [0])[0]',
            'print("copies to the host: expected 0, got", transfers)',
            "assert not transfers",
        )

    def _interface_left(self, converts: bool) -> str:
        return _lines(
            self._converted(converts),
            'graph = str(getattr(model, "graph", ""))',
            "print(graph)",
            'assert "prim::CallMethod" not in graph, "a call is left in the frozen graph"',
        )
