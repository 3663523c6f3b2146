"""Writes the `__main__` block that shows a finding under plain python.

It offers several blocks, the shortest first. The controller keeps the first that fails for the right
reason, and whose control (the same block with nothing converted) passes.
"""

from __future__ import annotations

import ast
import inspect
import re
import sys
import textwrap
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import torch

from torchtrip.oracles.compare.differences import node_differences
from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.diagnose import straight_script
from torchtrip.oracles.eager import trees
from torchtrip.oracles.eager.case import (
    INPUT_SEED,
    MODEL_SEED,
    RUN_SEED,
    Case,
    build_calls,
    build_model,
    seed,
)
from torchtrip.oracles.eager.functions import as_module
from torchtrip.oracles.eager.observe import REPEATS
from torchtrip.oracles.run.conversion import Conversion, code_of
from torchtrip.oracles.run.path_run import run_path
from torchtrip.oracles.stages import backends, registry
from torchtrip.oracles.stages.source import PYTREE, example_output, lines, output_tensors
from torchtrip.oracles.types import paths
from torchtrip.oracles.types.mismatch import Mismatch, Phase
from torchtrip.oracles.types.settings import EVERY
from torchtrip.oracles.types.verdicts import Kind

_COMPARISONS = (
    "torch.testing.assert_close(actual, expected, equal_nan=True{device})",
    "torch.testing.assert_close(actual, expected, rtol=1e-6, atol=0, equal_nan=True{device})",
    "torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True{device})",
    "assert repr(actual) == repr(expected)",
)
_MEMBERS = (("parameter",), ("attribute",))
_LEAVES = "[leaf for leaf in pytree.tree_leaves({}) if torch.is_tensor(leaf)]"
_IN_CHILD = """\
import subprocess
import sys

if sys.argv[1:] != ["child"]:
    status = subprocess.run([sys.executable, __file__, "child"], timeout={timeout:g}).returncode
    print("exit status of the child process:", status)
    sys.exit(1 if status else 0)

"""
_CROSS_VERSION = """\
import pickle
import subprocess
import sys
import tempfile

if not sys.argv[1:]:
    print("usage: python case.py PYTHON, where PYTHON has the torch that saves")
    sys.exit(2)
if sys.argv[1] == "--save":
{saving}
    with open(sys.argv[2], "wb") as saved:
        pickle.dump([{names}], saved)
    sys.exit()
with tempfile.NamedTemporaryFile() as saved:
    subprocess.run([sys.argv[1], __file__, "--save", saved.name], check=True)
    [{names}] = pickle.load(saved)"""
# Other packages may read their environment, or change torch, when they are imported. So those stay in place.
_IMPORT = re.compile(r"(?m)^(?:import|from) (\w+).*\n")
_HOISTED = {"torch", *sys.stdlib_module_names}


def candidates(
    reference: Reference, source: str, path: str, mismatch: Mismatch, timeout: float, cross_version: bool
) -> list[dict[str, str]]:
    """Each has a `block`, its `control`, and a `header` that must run before the case's definitions."""
    prefix = _IN_CHILD.format(timeout=timeout) if mismatch.kind in (Kind.CRASH, Kind.HANG) else ""
    stages = registry.resolve(path)
    preamble = _preamble(reference, path, mismatch)

    helper = f"{inspect.getsource(as_module)}\n" if _is_function(reference.case) else ""

    def setup(text: str) -> str:
        codes = (*backends.setup_for(text), *(stage.setup.code_for(text) for stage in stages))
        return lines(*dict.fromkeys(codes), preamble)

    def offer(body: Callable[[bool], str]) -> dict[str, str]:
        converting = prefix + helper + body(True)
        early = backends.setup_for(source)
        is_needed_early = early or setup(source) != setup("")
        first = setup(source + converting)
        if is_needed_early:
            return {
                # It may come before the case's own import of torch.
                "header": _block(lines(bool(early) and "torch." in first and "import torch", first)),
                "block": _block(converting),
                "control": _block(helper + body(False)),
            }
        return {
            "header": "",
            "block": _block(lines(first and first + "\n", converting)),
            "control": _block(helper + body(False)),
        }

    return list(map(offer, _Writer(reference, path, mismatch, cross_version).bodies()))


def _is_function(case: Case) -> bool:
    return "get_model" in case.namespace and hasattr(case.model(), "is_function")


def _preamble(reference: Reference, path: str, mismatch: Mismatch) -> str:
    *earlier, last = stages = registry.resolve(path)

    def failure(**fields: Any) -> str | None:
        result = run_path(reference, path, [*earlier, last.changed(**fields)])
        return result.detail if result.kind is mismatch.kind else None

    first = cache(failure)

    def is_same(**fields: Any) -> bool:
        if mismatch.kind in (Kind.CRASH, Kind.HANG):
            return False
        return first() is not None and failure(**fields) == first()

    write = last.diagnosis.preamble
    return write(paths.options(path, stages)[-1], mismatch, is_same) if write else ""


def _block(body: str) -> str:
    body = lines("pytree." in body and PYTREE, body, "\n")
    imports = dict.fromkeys(found[0] for found in _IMPORT.finditer(body) if found[1] in _HOISTED)
    body = "".join(imports) + "\n" + _IMPORT.sub(lambda found: "" if found[0] in imports else found[0], body)
    body = re.sub(r"\n{3,}", "\n\n", body.strip())
    return f'if __name__ == "__main__":\n{"" if not body.startswith("def ") else chr(10)}{_indent(body)}\n'


def _indent(text: str) -> str:
    return textwrap.indent(text, "    ")


def _reads(code: str, name: str) -> bool:
    """Whether the code uses this global. A function that it defines may have a parameter of that name."""

    def visit(node: ast.AST) -> bool:
        if isinstance(node, ast.FunctionDef | ast.Lambda) and any(
            isinstance(part, ast.arg) and part.arg == name for part in ast.walk(node.args)
        ):
            return False
        return (isinstance(node, ast.Name) and node.id == name) or any(map(visit, ast.iter_child_nodes(node)))

    return visit(ast.parse(code))


def _catching(statement: str, who: str) -> str:
    return f'try:\n    {statement}\nexcept Exception as error:\n    print("{who} raises:", repr(error))'


def _draws_random_numbers(build: Callable[[], Any], value: int) -> bool:
    build()
    after = torch.get_rng_state()
    seed(value)
    return not torch.equal(after, torch.get_rng_state())


def _changed_globals(reference: Reference) -> list[str]:
    """Those that `before_call` changes. Each model must start from what the import left."""
    case, changed = reference.case, set()
    if not case.before_call:
        return []
    initial = dict(trees.walk(case.before_call.globals_by_name(initial=True)))
    for _ in reference.observer.observe(case.model(), range(len(reference.first_runs))):
        now = dict(trees.walk(case.before_call.globals_by_name()))
        changed |= {str(found.key[0]) for found in node_differences("", initial, now) if found.key}
    return sorted(changed)


class _Writer:
    def __init__(self, reference: Reference, path: str, mismatch: Mismatch, cross_version: bool) -> None:
        stages = registry.resolve(path)
        self._has_hook, self._globals = bool(reference.case.before_call), _changed_globals(reference)
        reference = reference.for_path(path, stages)
        self._reference, self._path, self._mismatch = reference, path, mismatch
        self._case = case = reference.case
        self._label = straight_script.label_of(stages[-1])
        self._is_crossing = cross_version
        self._device = next((stage.running.device for stage in stages if stage.running.device), None)
        capture = Conversion(reference, path, stages).start()
        capture.auditing = mismatch.phase is Phase.AUDIT
        capture.reads_buffers = mismatch.kind is Kind.STATE
        saving, loading = code_of(capture)
        if cross_version:
            names = ", ".join(name for name in stages[-1].running.saves if _reads(loading, name))
            saving = _CROSS_VERSION.format(saving=_indent(saving), names=names)
        self._code = lines(saving, loading)
        self._outputs = _LEAVES.format("output") if capture.flat else "output"
        if capture.flat and any(
            isinstance(n, trees.Branch) and n.kind == "object" for n in example_output(capture)
        ):
            # pytree does not look into objects.
            self._outputs = f"list({output_tensors(capture)} if model is eager else output)"
        # `model` may be a function around the module.
        self._module = "model.named_buffers.__self__" if "model.named_buffers = " in self._code else "model"
        self._has_calls = "get_calls" in case.namespace
        self._has_keywords = any(call.kwargs for call in case.given_calls())
        self._random_model = _draws_random_numbers(partial(build_model, case.namespace), MODEL_SEED)
        self._random_inputs = _draws_random_numbers(partial(build_calls, case.namespace), INPUT_SEED)
        self._arguments = "*args, **kwargs" if self._has_keywords else "*args"

    def bodies(self) -> Iterator[Callable[[bool], str]]:
        """Each body is a function of whether it converts the model."""
        kind, schedules = self._mismatch.kind, self._schedules()
        is_own = any(self._own_tolerance())
        if not (self._has_calls or self._has_hook or self._is_crossing or is_own):
            no_grad = self._case.no_grad and "torch.set_grad_enabled(False)"
            start, inputs = lines(no_grad, self._model("model")), self._inputs(0, as_tuple=True)
            yield from straight_script.bodies(self._reference, self._path, self._mismatch, start, inputs)
        if audit := self._mismatch.audit:
            if audit.code:
                yield partial(self._auditing, audit.code)
        elif kind is Kind.MISSING_EXCEPTION:
            yield from (partial(self._not_raising, schedule) for schedule in schedules)
        elif kind in (Kind.EXCEPTION, Kind.CRASH, Kind.HANG):
            views = ["output"]
            if self._device:
                # A lazy device fails only when the faulty value is read, which may be an input's.
                views.append("inputs")
            if self._reference.runs[0].gradients or self._reference.parameters:
                views.append("gradients")
            if self._mismatch.phase is Phase.BACKWARD:
                views.insert(0, "grad")
            for seen in views:
                yield from (partial(self._failing, schedule, seen) for schedule in schedules)
        else:
            if kind is Kind.GRADIENT and not is_own:
                # One try with the backward that people write.
                calls = [*range(self._mismatch.call or 0), *schedules[0] * (self._mismatch.right_runs + 1)]
                close = straight_script.comparison(self._mismatch, bool(self._device))[1]
                yield partial(self._differing, calls, close, seen="grad")
            for comparison in (*self._own_tolerance(), *_COMPARISONS):
                yield from (partial(self._differing, schedule, comparison) for schedule in schedules)

    def _own_tolerance(self) -> Iterator[str]:
        if self._case.compare:
            yield "answer = compare(expected, actual)\nassert answer is None or answer"
        atol, rtol = (
            dict(pairs).get(EVERY) for pairs in (self._case.settings.atol, self._case.settings.rtol)
        )
        if atol is not None or rtol is not None:
            yield _COMPARISONS[0].replace("equal_nan", f"rtol={rtol or 0}, atol={atol or 0}, equal_nan")

    def _schedules(self) -> list[list[int]]:
        failing = self._mismatch.call
        last = len(self._case.calls()) - 1 if failing is None else failing
        history = [call for call in range(last) for _ in range(REPEATS)]
        options = [[last], [last] * (self._mismatch.right_runs + 1), list(range(last + 1)), [last] * REPEATS]
        options += [[*history, last], [*history, *[last] * REPEATS], [last] * 2]
        return [option for position, option in enumerate(options) if option not in options[:position]]

    def _model(self, name: str) -> str:
        names = self._case.namespace
        initial = "*get_init_inputs()" if "get_init_inputs" in names else ""
        build = "get_model()" if "get_model" in names else f"Model({initial})"
        hook_runs_once = self._has_hook and not self._case.before_call
        build = f"as_module({build})" if _is_function(self._case) else build
        return lines(
            self._globals and f"{', '.join(self._globals)} = copy.deepcopy(initial)",
            self._has_hook and f"torch.set_grad_enabled({not names.get('NO_GRAD')})",
            self._random_model and f"torch.manual_seed({MODEL_SEED})",
            f"{name} = {build}.{'train' if self._case.training else 'eval'}()",
            hook_runs_once and f"before_call({name}, 0)",
            hook_runs_once and self._case.no_grad and "torch.set_grad_enabled(False)",
        )

    def _inputs(self, call: int | str, *, as_tuple: bool = False) -> str:
        lone = not self._has_calls and isinstance(self._case.namespace["get_inputs"](), torch.Tensor)
        given = "(get_inputs(),)" if lone else "tuple(get_inputs())" if as_tuple else "get_inputs()"
        needs_tuple = as_tuple and self._has_calls and not isinstance(self._raw_arguments(), tuple)
        return lines(
            self._random_inputs and f"torch.manual_seed({INPUT_SEED})",
            f"args, kwargs = get_calls()[{call}]" if self._has_calls else f"args = {given}",
            needs_tuple and "args = tuple(args)",
        )

    def _raw_arguments(self) -> Any:
        return next(iter(self._case.namespace["get_calls"]()))[0]

    def _conversion(self) -> str:
        code = self._code
        if self._device and self._reference.runs[0].gradients:
            code += f'\ntorch.zeros(1, device="{self._device}")  # autograd must know it before any backward'
        needs_keywords = _reads(code, "kwargs")
        return lines(
            (needs_keywords or _reads(code, "args")) and self._inputs(0, as_tuple=True),
            needs_keywords and not self._has_calls and "kwargs = {}",
            code,
        )

    def _runner(self, schedule: list[int], seen: str) -> str:
        """The source of `run(model)`, which returns what the last call shows."""
        varies = len(set(schedule)) > 1
        move = "tensor.detach().to(device).requires_grad_(tensor.requires_grad)"
        if not self._reference.runs[0].gradients:
            move = "tensor.to(device)"
        moved = "(args, kwargs)" if self._has_keywords else "args"
        uses_rng = _draws_random_numbers(self._call_once, RUN_SEED)
        draws = any(run.used_python_random for run in self._reference.runs)
        index = "call" if varies else schedule[0]
        calling = f"output = model({self._arguments})"
        if raising := sorted({c for c in schedule if c != schedule[-1] and self._raises(c)}):
            calling = f"try:\n    {calling}\nexcept Exception:\n    if call not in {raising}:\n        raise"
            calling += "\n    continue"
        call = lines(
            self._inputs(index),
            self._case.before_call
            and f'before_call(getattr({self._module}, "_orig_mod", {self._module}), {index})',
            self._device
            and f"{moved.strip('()')} = pytree.tree_map_only(torch.Tensor, lambda tensor: {move}, {moved})",
            uses_rng and f"torch.manual_seed({RUN_SEED})",
            draws and f"import random\nrandom.seed({RUN_SEED}{' + count' if len(schedule) > 1 else ''})",
            calling,
            seen == "gradients" and self._backward(moved),
            seen == "grad" and self._plain_backward(),
        )
        if len(schedule) > 1:
            loop = f"for call in {schedule}:" if varies else f"for _ in range({len(schedule)}):"
            loop = f"for count, call in enumerate({schedule}):" if draws else loop
            call = f"{loop}\n{_indent(call)}"
        shown = {
            "output": self._outputs,
            "inputs": moved,
            "state": "{name: buffer for name, buffer in model.named_buffers() if name in kept}",
            "member": seen == "member" and self._member(str(self._mismatch.where[1])),
            "gradients": "[torch.zeros_like(x) if grad is None else grad for x, grad in zip(leaves, grads)]",
            "grad": seen == "grad" and self._gradient(),
            "aliases": "[memory.index(address) for address in memory]  # equal where memory is shared",
        }[seen]
        if seen == "aliases":
            tensors = _LEAVES.format(f"({moved.strip('()')}, output)")
            call += f"\ntensors = {tensors}\n"
            call += "memory = [t.untyped_storage().data_ptr() for t in tensors if t.numel()]"
        head = f'def run(model, device="{self._device}"):' if self._device else "def run(model):"
        body = re.sub(r"(?m)^output = (.*)\nreturn output$", r"return \1", f"{call}\nreturn {shown}")
        body = re.sub(r"(?m)^args = (.*)\nreturn model\(\*args\)$", r"return model(*\1)", body)
        return f"{head}\n{_indent(body)}\n\n"

    def _raises(self, call: int) -> bool:
        return self._reference.first_runs[call].error is not None

    def _call_once(self) -> None:
        self._reference.observer.run(self._case.model(), 0)

    def _member(self, name: str) -> str:
        """The source of a parameter or an attribute."""
        owner = self._module
        *modules, last = name.split(".")
        for part in modules:
            owner = f"{owner}.{part}" if part.isidentifier() else f"getattr({owner}, {part!r})"
        # A converted model may lack an attribute, but not a parameter that has a gradient.
        is_sure = last.isidentifier() and self._mismatch.kind is not Kind.STATE
        return f"{owner}.{last}" if is_sure else f"getattr({owner}, {last!r}, None)"

    def _plain_backward(self) -> str:
        is_one = list(self._reference.runs[0].output) == [("output",)]
        return "output.sum().backward()" if is_one else "sum(y.sum() for y in output).backward()"

    def _gradient(self) -> str:
        match self._mismatch.where:
            case ("gradient", "parameter", str(name)):
                return f"{self._member(name)}.grad"
            case ("gradient", "input", int(number)):
                return f"args[{number}].grad"
        return "output"

    def _backward(self, inputs: str) -> str:
        where = self._mismatch.where
        needing = "[t for t in pytree.tree_leaves({}) if torch.is_tensor(t) and t.requires_grad]"
        if where[:2] == ("gradient", "parameter"):
            leaves = f"[{self._member(str(where[2]))}]"
        elif self._mismatch.phase is Phase.BACKWARD and not where and self._reference.parameters:
            members = ", ".join(self._member(names[0]) for names in self._reference.parameters)
            leaves = needing.format(f"({inputs}, {members})")
        else:
            leaves = needing.format(inputs)
        return lines(
            f"leaves = {leaves}",
            f"roots = {needing.format('output')}",
            "weights = [torch.linspace(0.5, 1.5, y.numel()).reshape(y.shape).to(y) for y in roots]",
            "grads = torch.autograd.grad(roots, leaves, weights, allow_unused=True)"
            " if roots else [None] * len(leaves)",
        )

    def _run(self, name: str, converted: bool) -> str:
        return f'run({name}, "cpu")' if self._device and not converted else f"run({name})"

    def _start(self, schedule: list[int], seen: str) -> str:
        start = self._runner(schedule, seen)
        if self._globals:
            start += f"import copy\ninitial = copy.deepcopy(({', '.join(self._globals)}))\n"
        if self._case.no_grad and not self._has_hook:
            start += "torch.set_grad_enabled(False)\n"
        return start

    def _converted(self, converts: bool) -> str:
        return lines(self._model("model"), converts and self._conversion())

    def _differing(self, schedule: list[int], comparison: str, converts: bool, seen: str = "") -> str:
        kinds = {Kind.MUTATION: "inputs", Kind.STATE: "state", Kind.GRADIENT: "gradients"}
        seen = seen or {**kinds, Kind.ALIASING: "aliases"}.get(self._mismatch.kind, "output")
        seen = "member" if seen == "state" and self._mismatch.where[:1] in _MEMBERS else seen
        eager, converted = self._run("eager", False), self._run("model", converts)
        if self._case.before_call:
            # Eager runs all its calls first, since the two share the globals and the grad mode.
            kept = seen == "state" and "kept = dict(eager.named_buffers())"
            runs = lines(kept, f"expected = {eager}", self._converted(converts), f"actual = {converted}")
        else:
            kept = seen == "state" and "kept = dict(model.named_buffers())"
            runs = lines(self._converted(converts), kept, f"expected, actual = {eager}, {converted}")
        return self._start(schedule, seen) + lines(
            self._model("eager"),
            runs,
            straight_script.comparison(self._mismatch)[0],
            'print("eager:", expected)',
            f'print("{self._label}:", actual)',
            comparison.format(device=", check_device=False" if self._device else ""),
        )

    def _eager_outcome(self, schedule: list[int]) -> str:
        show = f'print("eager:", {self._run("eager", False)})'
        if self._raises(schedule[-1]):
            show = _catching(show, "eager")
        return lines(self._model("eager"), show)

    def _failing(self, schedule: list[int], seen: str, converts: bool) -> str:
        show = f'print("{self._label}:", {self._run("model", converts)})'
        if self._raises(schedule[-1]):
            show = _catching(show, self._label)
        steps = [self._eager_outcome(schedule), self._converted(converts)]
        # A device must be started before eager's first backward.
        return self._start(schedule, seen) + lines(*(steps[::-1] if self._device else steps), show)

    def _not_raising(self, schedule: list[int], converts: bool) -> str:
        return self._start(schedule, "output") + lines(
            self._eager_outcome(schedule),
            self._converted(converts),
            f'try:\n    print("{self._label}:", {self._run("model", converts)})',
            f'except Exception as error:\n    print("{self._label} raises:", repr(error))',
            'else:\n    raise AssertionError("eager raises, and the converted model does not")',
        )

    def _auditing(self, check: str, converts: bool) -> str:
        start = self._start([self._mismatch.call or 0], "output") if _reads(check, "run") else ""
        return start + lines(self._converted(converts), converts and check)
