"""Gives a failing case a `__main__` block that shows its failure under plain Python."""

from __future__ import annotations

import ast
import dataclasses
import textwrap
from collections.abc import Callable, Iterator

from torchtrip.harness import syntax
from torchtrip.harness.case_file import split_main_block
from torchtrip.harness.identity.signature import normalize
from torchtrip.harness.reducer import layout, naming, printing, trees
from torchtrip.harness.reducer.flattening import flat_script
from torchtrip.harness.triage.failure import Failure
from torchtrip.harness.triage.minimizing import short_wait
from torchtrip.harness.workers.executor import Executor
from torchtrip.harness.workers.process import Lost
from torchtrip.oracles.stages import backends
from torchtrip.oracles.types import records
from torchtrip.oracles.types.change import EAGER, REFUSED
from torchtrip.oracles.types.mismatch import Error
from torchtrip.oracles.types.request import Request
from torchtrip.oracles.types.verdicts import Kind

_NEEDS_A_BASELINE = "# It takes two builds to show this: give the script --baseline and the old python.\n"
_LAST_RESORT = """\
if __name__ == "__main__":
    # Plain torch has no short way to show this one.
    import subprocess
    import sys

    command = [sys.executable, "-m", "torchtrip", "check", __file__, "--paths", "{path}"]
    sys.exit(subprocess.run([*command, "--vary", "0", *sys.argv[1:]]).returncode)
"""


def reproducer(executor: Executor, failure: Failure) -> str:
    return standalone(executor, failure) or _through_torchtrip(failure)


def as_a_person_writes(executor: Executor, failure: Failure, keeps_key: Callable[[Failure], bool]) -> Failure:
    """With torch's names for the inputs, and usual values for the arguments that do not matter."""

    def declared(function: str, count: int) -> list[str]:
        return executor.ask("parameter_names", failure.case, failure.path, callee=function, count=count) or []

    for change in (naming.after_parameters, naming.with_usual_values):
        tree = trees.parse(failure.case.source)
        if ast.dump(changed := change(tree, declared)) != ast.dump(tree):
            found = Failure.of(executor, failure.with_source(printing.show(changed)), failure.path)
            if (
                found
                and found.path == failure.path
                and failure.is_repeated_by(found.result)
                and found.mismatch.where == failure.mismatch.where
                # Other names are the same program, but other values can meet another bug.
                and (change is naming.after_parameters or keeps_key(found))
            ):
                failure = found
    return failure


def _definitions(failure: Failure) -> str:
    body = split_main_block(failure.case.source)[0].rstrip() + "\n\n\n"
    return body if "import torch\n" in body else body + "import torch\n\n"


def standalone(executor: Executor, failure: Failure) -> str | None:
    return next((pair[0] for pair in _scripts(executor, failure) if _tells(executor, failure, *pair)), None)


def for_a_report(executor: Executor, failure: Failure, needs_module: bool = False) -> str | None:
    """The flat script that a person would write. torchtrip could not replay it, so no entry holds it."""
    for script, control in _scripts(executor, failure):
        if not _tells(executor, failure, script, control):
            continue
        # Only torch.compile takes a function, and two interpreters need the file's own command line.
        as_function = failure.path.names == ["compile"] and not needs_module
        forms = () if executor.saver(failure.path) else (as_function, False)
        flat = {flat_script(script, form): flat_script(control, form) for form in forms}
        return next((pair[0] for pair in flat.items() if _tells(executor, failure, *pair)), script)
    return None


def _scripts(executor: Executor, failure: Failure) -> Iterator[tuple[str, str]]:
    """Each with its control, which converts nothing."""
    body, path = _definitions(failure), failure.path
    timeout, crosses = executor.seconds_for(path) + 30, bool(executor.saver(path))
    case = failure.with_source(body)
    offers = executor.ask(
        "reproducers", case, path, mismatch=failure.mismatch, timeout=timeout, crosses=crosses
    )
    for offer in offers or ():
        start = _with_header(body, offer["header"])
        yield start + offer["block"], start + offer["control"]


def _tells(executor: Executor, failure: Failure, script: str, control: str) -> bool:
    """A script must fail in the right way, and its control must pass."""
    return _run(executor, failure, control) is None and _shows(failure, _run(executor, failure, script))


def _through_torchtrip(failure: Failure) -> str:
    body = _definitions(failure)
    is_refused = failure.mismatch.error and failure.mismatch.error.type == REFUSED
    note = _NEEDS_A_BASELINE if failure.mismatch.stage == EAGER or is_refused else ""
    setup = textwrap.indent("\n".join(backends.setup_for(body)), "    ")
    header = setup and f'if __name__ == "__main__":\n{setup}\n'
    return _with_header(body, header) + note + _LAST_RESORT.format(path=failure.path)


def _with_header(source: str, header: str) -> str:
    """The header goes after the file's first imports, but before that of a package which it sets up."""
    if not header:
        return source

    def may_precede(line: ast.stmt) -> bool:
        is_import = isinstance(line, ast.Import | ast.ImportFrom | ast.Expr)
        return is_import and (layout.is_docstring(line) or not backends.setup_for(ast.unparse(line)))

    statements = syntax.parse(source).body
    first = next((line for line in statements if not may_precede(line)), statements[-1])
    at = min(node.lineno for node in (first, *getattr(first, "decorator_list", ()))) - 1
    lines = source.split("\n")
    return "\n".join((*lines[:at], header + "\n", *lines[at:]))


def _run(executor: Executor, failure: Failure, source: str) -> Error | Lost | None:
    """How the script ends. None stands for exit status 0."""
    saver = executor.saver(failure.path)
    request = Request(failure.with_source(source), failure.path, short_wait(executor, failure), fresh=True)
    try:
        error = executor.call("run_script", request, arguments=[saver.python if saver else "child"])
    except Lost as lost:
        return lost
    return records.load(Error, error) if error else None


def _shows(failure: Failure, error: Error | Lost | None) -> bool:
    kind = failure.result.kind
    if isinstance(error, Lost):
        return kind is (Kind.HANG if error.limit == "time" else Kind.CRASH)
    if error is None or kind in (Kind.CRASH, Kind.HANG):
        return False
    if kind is Kind.EXCEPTION and (wanted := failure.mismatch.error):
        # torch_xla raises one error as two classes, by whether a sync or a copy meets it.
        shown = dataclasses.replace(error, type=wanted.type) if error.headline else error
        # ExecuTorch raises only a number, and the runner puts what it logged in front of that.
        is_explained = bool(error.headline) and wanted.text.endswith(f"\n{error.headline}")
        return is_explained or normalize(shown.line) == normalize(wanted.line)
    return error.type == "AssertionError"
