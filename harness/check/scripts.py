"""Takes a plain script, such as a bug report, in place of a case file."""

from __future__ import annotations

import ast
import dataclasses
import re
from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import Any

from torchtrip.harness import privacy, syntax
from torchtrip.harness.case_file import defines_case, split_main_block
from torchtrip.harness.problems import BadInput, Problem
from torchtrip.harness.reducer import layout, printing
from torchtrip.harness.workers import crashes
from torchtrip.harness.workers.executor import Executor
from torchtrip.harness.workers.interpreters import Interpreters
from torchtrip.harness.workers.process import Lost, Raised
from torchtrip.oracles.types import records, words
from torchtrip.oracles.types.paths import Path
from torchtrip.oracles.types.request import Input, Request
from torchtrip.oracles.types.script import Captured, Conversion, Ending

_SERVICES = "torchtrip.oracles.worker.script_services"
_CONVERTERS = ("torch.compile", "torch.export.export", "torch.onnx.export")
_ANY_CONVERTER = f"{', '.join(_CONVERTERS[:-1])} or {_CONVERTERS[-1]}"
# Those of `module.compile()`. Keras and `re` have a method of that name too, with other arguments.
_COMPILE_KEYWORDS = {None, "backend", "disable", "dynamic", "fullgraph", "mode", "options"}
# How a library is asked for a trained model.
_TRAINED = re.compile(r"weights(_\w+)?|pretrained\w*")
_DEFINING = ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef | ast.Assign
_NO_GPU = re.compile(r"CUDA|NVIDIA")
_ON_THE_CPU = "it needs a GPU, and the CPU stands in for that"


@dataclass(frozen=True)
class Script:
    name: str
    given: Input
    conversions: tuple[Conversion, ...]
    # How it ends as it is, and how it ends with eager in place of torch.compile.
    ending: Ending | None
    eager_ending: Ending | None

    @property
    def whole_source(self) -> str:
        """The rules on private data skip a case's `__main__` block, and a script's has been run."""
        return self.given.source.replace("__main__", "main")

    @property
    def is_private(self) -> bool:
        return privacy.is_private(self.whole_source)

    @property
    def has_real_values(self) -> bool:
        """Values that the script only drew at random are no better than others."""
        return self.is_private or any(map(_asks_for_weights, ast.walk(syntax.parse(self.given.source))))

    def case(self, source: str) -> Input:
        """It has the values that the script read, and no longer shows where they came from."""
        text = printing.show(syntax.parse(source))
        return dataclasses.replace(self.given, source=privacy.marked(text) if self.is_private else text)

    def how_it_ends(self) -> str:
        if not self.ending:
            return "Run as it is, the script ends without an error."
        text = f"Run as it is, the script {_told(self.ending)}."
        is_compiled = all(each.path.startswith("compile") for each in self.conversions)
        if is_compiled and self.eager_ending and self.eager_ending.line == self.ending.line:
            text += " It fails there without torch.compile too."
        return text

    def unchecked(self, is_waived: bool) -> str | None:
        """Why a pass of its cases would not be a pass of the script. A waived verdict explains its error."""
        reasons = [f"{each.label}: {each.problem}." for each in self.conversions if each.problem]
        for each in self.conversions:
            gaps = (*each.gaps, *(each.value_gaps if self.has_real_values else ()))
            reasons += [f"{each.label} is not checked as it is: {gap}." for gap in gaps]
        if self.ending and not is_waived:
            reasons.append(f"torchtrip's comparison does not show the script's failure. {self.how_it_ends()}")
        if (early := self.eager_ending) and not (self.ending and self.ending.line == early.line):
            reasons.append(f"Run to collect its cases, it {_told(early)}, so nothing after that is checked.")
        return f"{self.name}: {' '.join(reasons)}" if reasons else None


def _told(ending: Ending) -> str:
    return words.ending(ending.error).rstrip(".") + (f" (line {ending.line})" if ending.line else "")


def _asks_for_weights(node: ast.AST) -> bool:
    if isinstance(node, ast.keyword) and _TRAINED.fullmatch(node.arg or ""):
        return ast.unparse(node.value) not in ("None", "False")
    return isinstance(node, ast.Name | ast.Attribute) and ast.unparse(node).endswith("_Weights")


def _converters_in(source: str) -> set[str]:
    imported, found = privacy.imported_names(tree := syntax.parse(source)), set()
    homes = [name.removesuffix("*") for name in imported if name.endswith("*")]
    for node in ast.walk(tree):
        if isinstance(node, ast.Name | ast.Attribute):
            root, dot, rest = ast.unparse(node).partition(".")
            found |= {each + dot + rest for each in (imported.get(root, root), *(h + root for h in homes))}
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "compile" and not node.args:
            found |= {_CONVERTERS[0]} if {each.arg for each in node.keywords} <= _COMPILE_KEYWORDS else set()
    return found.intersection(_CONVERTERS)


def read_script(interpreters: Interpreters, name: str, given: Input, for_file: bool = False) -> Script | None:
    """None for a case file. Raises BadInput for a script that gives no case, or is given `for_file`."""
    is_case = defines_case(given.source)
    converters = _converters_in(split_main_block(given.source)[0] if is_case else given.source)
    # Only running it shows which names these define.
    is_case |= re.search(r"import \*|globals\(\)", given.source) is not None
    if (is_case and (for_file or not converters)) or not (converters or _does_anything(given.source)):
        return None
    no_case = f"{name} is no case file, which defines a model and get_inputs() or get_calls()."
    if not converters:
        raise BadInput(f"{no_case} It is not run as a script, since it does not name {_ANY_CONVERTER}.")
    if for_file:
        raise BadInput(f"{no_case} --artifact needs one: a script could write over the file to be checked.")
    executor = max(interpreters.executors, key=lambda executor: executor.build.release)
    # The workers that will run its cases have imported most of what it needs.
    path = Path("compile:backend=eager" if converters == {_CONVERTERS[0]} else "export")
    given = dataclasses.replace(given, gate=None)
    if is_case and not executor.ask(f"{_SERVICES}:gives_no_case", given, path):
        return None
    captured = capture(executor, name, given, path)
    gaps: tuple[str, ...] = ()
    if (
        captured.ending
        and _NO_GPU.search(captured.ending.error.text)
        and (moved := _on_the_cpu(given)) != given
    ):
        given, gaps = moved, (_ON_THE_CPU,)
        captured = capture(executor, name, given, path)
    if not captured.conversions:
        if is_case:
            return None
        how = f"{_told(captured.ending)} before it calls" if captured.ending else "never calls"
        raise BadInput(f"{no_case} As a script, it {how} a function or module through {_ANY_CONVERTER}.")
    if all(each.problem for each in captured.conversions):
        problems = (f"{name}: {each.label}: {each.problem}." for each in captured.conversions)
        raise BadInput(f"{' '.join(dict.fromkeys(problems))} Write a case file that builds it.")
    conversions = tuple(dataclasses.replace(each, gaps=(*gaps, *each.gaps)) for each in captured.conversions)
    seconds = max(executor.seconds_for(each.path) for each in conversions)
    try:
        found = _ask(executor, "run", Request(given, path, seconds, fresh=True))
        ending = found and records.load(Ending, found)
    except Lost as lost:
        ending = Ending(crashes.describe(lost, dataclasses.replace(executor.limits, seconds=seconds)))
    return Script(name, given, conversions, ending, captured.ending)


def _does_anything(source: str) -> bool:
    """A file of nothing but definitions was meant as a case, and is told what it lacks."""
    return any(
        not isinstance(line, _DEFINING) and not layout.is_docstring(line)
        for line in syntax.parse(source).body
    )


def _ask(executor: Executor, service: str, request: Request, **arguments: Any) -> Any:
    try:
        return executor.call(f"{_SERVICES}:{service}", request, **arguments)
    except Raised as error:
        raise Problem(
            f"torchtrip failed to run the script: {error}. Please report it with the file."
        ) from None


def capture(executor: Executor, name: str, given: Input, path: str) -> Captured:
    """If the worker dies, the script is run again as far as its first export."""
    error = None
    for converts in (True, False):
        try:
            request = Request(given, Path(path), fresh=True)
            found = records.load(Captured, _ask(executor, "capture", request, converts=converts))
            return dataclasses.replace(found, ending=found.ending or Ending(error)) if error else found
        except Lost as lost:
            error = crashes.describe(lost, executor.limits)
    assert error
    raise BadInput(f"{name} {words.ending(error)}, even with nothing converted")


def _on_the_cpu(given: Input) -> Input:
    source = re.sub(r"""(["'])cuda(:\d+)?\1""", r"\1cpu\1", given.source)
    source = re.sub(r"\.cuda\(\d*\)", ".cpu()", source).replace(
        "torch.cuda.synchronize", "torch.cpu.synchronize"
    )
    return dataclasses.replace(given, source=source)


def with_scripts(
    interpreters: Interpreters,
    cases: dict[str, Input],
    paths: dict[str, bool],
    is_named: bool,
    given_names: Container[str],
    for_file: bool,
    unread: dict[str, str],
    say: Callable[[str], None],
) -> tuple[list[tuple[dict[str, Input], dict[str, bool]]], list[Script]]:
    """For `check`: the cases to run with their paths, and the scripts among them. It adds to `unread`.

    A file that was only found in a folder is never run as a script.
    """
    plain, runs, scripts = {}, [], []
    for name, case in cases.items():
        try:
            script = read_script(interpreters, name, case, for_file) if name in given_names else None
        except BadInput as problem:
            unread[name] = str(problem)
            continue
        if script is None:
            plain[name] = case
            continue
        scripts.append(script)
        for each in (each for each in script.conversions if not each.problem):
            say(f"{name}: {described(each)}")
            made = dataclasses.replace(script.case(each.exact), gate=case.gate)
            runs.append(({name: made}, paths if is_named else interpreters.expand([each.path])))
    return [(plain, paths), *runs] if plain else runs, scripts


def described(conversion: Conversion) -> str:
    gaps = "".join(f", but {gap}" for gap in (*conversion.gaps, *conversion.value_gaps))
    return f"{conversion.label} is converted on {conversion.path}{gaps}."
