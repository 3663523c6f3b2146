"""try statements and context managers."""

from __future__ import annotations

from torchtrip.generators.emit.snippets import family, indent, joined
from torchtrip.generators.program.scope import Scope

# Statements, each with the type that it raises. The operators raise for a shape, whatever the values.
_PYTHON_ERRORS = (
    ('raise ValueError("bad")', "ValueError"),
    ("raise $Problem($int)", "$Problem"),
    ("raise $Problem(1) from KeyError()", "$Problem"),
    ('$y = {"known": $y}["unknown"]', "KeyError"),
    ("$y = [$y][{1|-2}]", "IndexError"),
    ("$y = $y * (1 {//|%|/} ($x.dim() - $y.dim()))", "ZeroDivisionError"),
    ("$y = $y.absent", "AttributeError"),
    ("$y = next(iter([]))", "StopIteration"),
    ('$y = $y * int("one")', "ValueError"),
    ("$y, _ = [$y]", "ValueError"),
    ('assert $y.dim() > 9, "rank"', "AssertionError"),
    ("$y = $y + len(1)", "TypeError"),
)
_OPERATOR_ERRORS = (
    ("$y = $y.{sum|softmax|unsqueeze|size}(7)", "IndexError"),
    ("$y = $y.{reshape(-1, 1009)|expand(-1, -1, -1, -1, -1, -1)}", "RuntimeError"),
    ("$y = $y.flatten() {@|+} torch.ones(1009)", "RuntimeError"),
)
_PROBLEM = "#top\nclass $Problem({Exception|ValueError|LookupError}):\n    pass"


def _failure(scope: Scope) -> tuple[str, str]:
    chooser = scope.chooser
    if chooser.chance(0.15):
        return "$y = $op($y)", "ValueError"
    return chooser.pick(_OPERATOR_ERRORS if chooser.chance(0.2) else _PYTHON_ERRORS)


def _with_problem(text: str) -> str:
    return joined(_PROBLEM, text) if "$Problem" in text else text


def _try(scope: Scope) -> str:
    chooser = scope.chooser
    statement, kind = _failure(scope)
    body = f"{{$y = $op($y)|$y = $y + 1|$seen.append(1)}}\n{statement}\n$seen.append(2)"
    if chooser.chance(0.3):
        inner = chooser.pick(("finally:\n    $y = $y * 2", f"except {kind}:\n    $seen.append(3)\n    raise"))
        body = f"try:\n{indent(body)}\n{inner}"
    lines = [f"try:\n{indent(body)}"]
    if chooser.chance(0.2):
        lines.append("except OSError:\n    $seen.append(4)")
    lines.append(
        f"except {{{kind}|{kind}|Exception|(OSError, {kind})}}{{1?| as $error| as $error}}:\n"
        f"    $y = $op($y) + {{1?1|isinstance($error, {kind})|($error.__cause__ is None)}}"
    )
    if chooser.chance(0.3):
        lines.append("else:\n    $y = $y - 3")
    if chooser.chance(0.4):
        lines.append("finally:\n    {$seen.append(5)|$y = $y * $float}")
    text = "\n".join(lines)
    if chooser.chance(0.15):
        text = f"for i in range(2):\n{indent(text)}\n        {{continue|break|$seen.append(i)}}"
    elif chooser.chance(0.25):
        ending = "        {return $y + 1|pass}\n    return $y"
        text = f"def $attempt($y):\n{indent(text)}\n{ending}\n$y = $attempt($y)"
    return _with_problem(f"$seen = [0]\n$y = $plain($x)\n{text}")


family("try", 0.06, "try, except, else and finally, around Python code and operators that raise.", _try)

_MANAGERS = (
    """
    class $manager:
        def __init__(self, log):
            self.log = log
        def __enter__(self):
            self.log.append(1)
            return len(self.log)
        def __exit__(self, kind, error, traceback):
            self.log.append(2 if kind is None else 3)
            return {True|False|kind is ValueError|None}
    """,
    """
    @contextlib.contextmanager
    def $manager(log):
        log.append(1)
        try:
            yield len(log)
        {finally|except Exception|except ValueError}:
            log.append(2)
    """,
    """
    @contextlib.contextmanager
    def $manager(log):
        with torch.{no_grad()|enable_grad()|set_grad_enabled(False)}:
            log.append(torch.is_grad_enabled())
            yield 2
        log.append(torch.is_grad_enabled())
    """,
)
_ENTRIES = (
    "with $manager($seen) as $depth:",
    "with $manager($seen), $manager($seen) as $depth:",
    "with contextlib.nullcontext($int) as $depth, $manager($seen):",
    "with contextlib.ExitStack() as $stack:\n    $depth = $stack.enter_context($manager($seen))\n"
    "    $stack.callback($seen.append, 7)",
)


def _with(scope: Scope) -> str:
    chooser = scope.chooser
    text = f"{chooser.pick(_ENTRIES)}\n    $y = $op($y) * $depth"
    if chooser.chance(0.4):
        statement, kind = chooser.pick(_PYTHON_ERRORS)
        text = indent(f"{text}\n    {statement}")
        text = chooser.pick(
            (f"with contextlib.suppress({kind}):\n{text}", f"try:\n{text}\nexcept {kind}:\n    $y = $y + 1")
        )
    elif chooser.chance(0.3):
        text = f"def $inside($y):\n{indent(text)}\n        return $y + len($seen)\n$y = $inside($y)"
    manager = "#top\n" + indent(chooser.pick(_MANAGERS), 0)
    return joined(manager, _with_problem(f"$seen = []\n$y = $plain($x)\n{text}"))


family("context-managers", 0.05, "Context managers of classes and generators, ExitStack and suppress.", _with)
