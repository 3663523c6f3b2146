"""Writes the `__main__` block that shows a finding under plain python.

It offers several blocks, the shortest first. The controller keeps the first that fails for the right
reason, and whose control (the same block with nothing converted) passes.
"""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch

from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.diagnose.path_code import path_code
from torchtrip.oracles.eager import trees
from torchtrip.oracles.eager.case import INPUT_SEED, MODEL_SEED, RUN_SEED, seed
from torchtrip.oracles.eager.observe import REPEATS
from torchtrip.oracles.run import cross_version
from torchtrip.oracles.stages import all_stages
from torchtrip.oracles.types import paths
from torchtrip.oracles.types.stage import Aspect
from torchtrip.oracles.types.verdicts import Kind, Result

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

if not sys.argv[1:]:
    print("usage: python case.py PYTHON, where PYTHON has the torch that saves")
    sys.exit(2)
if sys.argv[1] == "--save":
    file = sys.argv[2]
{saving}
    sys.exit()
with tempfile.NamedTemporaryFile(suffix=".pt2") as saved:
    file = saved.name
    subprocess.run([sys.argv[1], __file__, "--save", file], check=True)
{loading}"""
_CREDITS = """\
import pickle
import zipfile
archive = zipfile.ZipFile(io.BytesIO(data))
rows = pickle.loads(archive.read(next(name for name in archive.namelist() if "callstack_debug" in name)))
stacks = [stack for _, _, operator, stack in rows if operator == "{operator}"]
print("each {operator} should be credited to its caller. The call stacks are:", *stacks, sep="\\n")
assert stacks and all(repr(name) in repr(stack) for stack in stacks for name in {callers})"""


def candidates(
    reference: Reference, result: Result, timeout: float, cross_version: bool
) -> list[dict[str, Any]]:
    prefix = _IN_CHILD.format(timeout=timeout) if result.kind in (Kind.CRASH, Kind.HANG) else ""
    # The lite stage also saves with debug information, and some failures need that.
    variants = (False, True) if (result.blamed or result.path).endswith("+lite") else (False,)
    writers = [_Writer(reference, result, cross_version, debug_info) for debug_info in variants]
    bodies = [body for writer in writers for body in writer.bodies()]
    return [{"block": _block(prefix + body(True)), "control": _block(body(False))} for body in bodies]


def _block(body: str) -> str:
    if "pytree." in body:
        body = "import torch.utils._pytree as pytree\n\n" + body
    # torch_xla reads its environment when it is imported, so that import stays where it is.
    imports = re.compile(r"(?m)^(?:import (?!torch_xla).*|from \S+ import .*)\n")
    body = "".join(dict.fromkeys(imports.findall(body))) + "\n" + imports.sub("", body)
    body = re.sub(r"\n{3,}", "\n\n", body.strip())
    return f'if __name__ == "__main__":\n{"" if not body.startswith("def ") else chr(10)}{_indent(body)}\n'


def _indent(text: str) -> str:
    return textwrap.indent(text, "    ")


def _lines(*lines: str | bool) -> str:
    return "\n".join(line for line in lines if isinstance(line, str) and line)


def _catching(statement: str, who: str) -> str:
    return f'try:\n    {statement}\nexcept Exception as error:\n    print("{who} raises:", repr(error))'


def _draws_random_numbers(build: Callable[[], Any], value: int) -> bool:
    build()
    after = torch.get_rng_state()
    seed(value)
    return not torch.equal(after, torch.get_rng_state())


class _Writer:
    def __init__(self, reference: Reference, result: Result, cross_version: bool, debug_info: bool) -> None:
        self._debug_info = debug_info
        self._reference, self._result, self._cross_version = reference, result, cross_version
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
        kind, schedules = self._result.kind, self._schedules()
        if kind is Kind.METADATA and not self._debug_info:
            yield self._interface_left
        elif kind is Kind.METADATA:
            yield self._miscredited
            yield from (partial(self._nameless_error, call) for call in range(len(self._case.calls())))
        elif kind is Kind.HOST_SYNC:
            yield partial(self._syncing, [0])
        elif kind is Kind.MISSING_EXCEPTION:
            yield from (partial(self._not_raising, schedule) for schedule in schedules)
        elif kind in (Kind.EXCEPTION, Kind.CRASH, Kind.HANG):
            # A lazy device fails only when the faulty value is read, which may be an input's.
            views = [
                "output",
                *["inputs"] * self._on_device,
                *["gradients"] * bool(self._reference.runs[0].gradients),
            ]
            for seen in views:
                yield from (partial(self._failing, schedule, seen) for schedule in schedules)
        else:
            for comparison in _COMPARISONS:
                yield from (partial(self._differing, schedule, comparison) for schedule in schedules)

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
        code = self._path_code()
        if self._debug_info:
            code = code.replace("lite_interpreter()", "lite_interpreter(_save_mobile_debug_info=True)")
        if not self._reference.stateful:
            code = re.sub(r"(?m)^(state = |model\.load_state_dict).*\n?", "", code)
        output = self._reference.runs[0].output.values()
        if not any(isinstance(node, trees.Branch) and node.kind != "tuple" for node in output):
            code = code.replace("check_trace=False, strict=False", "check_trace=False")
        if not self._has_keywords:
            code = code.replace("model, args, kwargs", "model, args")
        # A function that the code defines has arguments of its own.
        outer = re.sub(r"(?m)^(def |    |.*lambda \*args).*", "", code)
        return _lines(
            bool(re.search(r"\b(kw)?args\b", outer)) and self._inputs(0, as_tuple=True),
            "kwargs" in outer and not self._has_calls and "kwargs = {}",
            code,
        )

    def _path_code(self) -> str:
        *earlier, last = self._stages
        if self._on_device:
            # `run` moves the inputs itself, so that it can look at them afterwards.
            start = 'torch.zeros(1, device="xla")  # autograd must know the device before its first backward'
            return _lines(
                *(stage.code for stage in self._stages), bool(self._reference.runs[0].gradients) and start
            )
        if not self._cross_version:
            return path_code(self._case, self._path)
        saving, loading = cross_version.CODE[last.name, last.takes]
        before = path_code(self._case, self._path.rpartition("+")[0]).removesuffix(earlier[-1].runner_code)
        code = _HANDOVER.format(saving=_indent(_lines(before.strip(), saving)), loading=_indent(loading))
        return _lines(code, last.takes == "exported" and last.runner_code)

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
            "gradients": "[torch.zeros_like(x) if grad is None else grad for x, grad in zip(leaves, grads)]",
            "aliases": "[memory.index(address) for address in memory]  # equal where memory is shared",
        }[seen]
        if seen == "aliases":
            tensors = _LEAVES.format(f"({moved.strip('()')}, output)")
            call += f"\ntensors = {tensors}\n"
            call += "memory = [t.untyped_storage().data_ptr() for t in tensors if t.numel()]"
        head = "def run(model, device):" if self._on_device else "def run(model):"
        body = re.sub(r"(?m)^output = (.*)\nreturn output$", r"return \1", f"{call}\nreturn {shown}")
        body = re.sub(r"(?m)^args = (.*)\nreturn model\(\*args\)$", r"return model(*\1)", body)
        return f"{head}\n{_indent(body)}\n\n"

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
            "weights = [torch.linspace(0.5, 1.5, y.numel()).reshape(y.shape).to(y) for y in roots]",
            "grads = torch.autograd.grad(roots, leaves, weights, allow_unused=True)"
            " if roots else [None] * len(leaves)",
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
            show = _catching(show, "eager")
        return _lines(self._model("eager"), show)

    def _failing(self, schedule: list[int], seen: str, converts: bool) -> str:
        show = f'print("{self._path}:", {self._run("model", converts)})'
        if any(self._reference.first_runs[call].error for call in schedule):
            show = _catching(show, self._path)
        steps = [self._eager_outcome(schedule), self._converted(converts)]
        # A device must be started before eager's first backward.
        return self._start(schedule, seen) + _lines(*(steps[::-1] if self._on_device else steps), show)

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

    def _miscredited(self, converts: bool) -> str:
        callers = self._result.detail.rpartition(" ")[2].split(".")[1:]
        check = _CREDITS.format(operator=self._result.operator, callers=callers)
        return _lines(self._converted(converts), converts and check)

    def _nameless_error(self, call: int, converts: bool) -> str:
        missing = re.search(r"does not name (\w+)", self._result.detail)
        check = f'assert "({missing and missing[1]})" in str(error), "the error does not name the module"'
        return self._start([call], "output") + _lines(
            self._converted(converts),
            "try:\n    run(model)\nexcept Exception as error:\n    print(error)",
            converts and _indent(check),
        )
