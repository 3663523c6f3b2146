"""Operators that only move elements, one after another, whose index arithmetic a compiler composes."""

from __future__ import annotations

from torchtrip.generators.base.feature import feature
from torchtrip.generators.base.journal import require
from torchtrip.generators.emit import operands, operators, statements, writes
from torchtrip.generators.emit.holes import Holes
from torchtrip.generators.emit.snippets import family
from torchtrip.generators.program import memory
from torchtrip.generators.program.scope import Scope, Variable

_HALF = "$x.size($dim) // 2"
# These keep the shape, and give a copy.
_SHIFTS = (
    *[("roll", "$x.roll({1|-1|2}{, $dim|, $dim|})"), ("flip", "$x.flip($dims)")] * 2,
    ("cat", "torch.cat([$x[1:], $x[:1]{| * 0.5}])"),
    ("pad", "F.pad($x, [{1, -1|-1, 1|2, -2}])"),
    ("getitem", "$x[(torch.arange($x.size(0)$device) {+ 1|* 2}) % $x.size(0)]"),
    ("reshape", "$x.transpose(0, -1).clone(memory_format=torch.contiguous_format).view_as($x)"),
)
_MOVES = (
    *_SHIFTS,
    *[("repeat_interleave", "$x.repeat_interleave({2|3}{|, $dim})"), ("reshape", "$x.reshape($shape)")] * 2,
    ("flatten", "$x.flatten()"),
    ("permute", "$x.permute($permutation)"),
    ("transpose", "$x.transpose(0, -1)"),
    ("repeat", "$x.repeat($repeats)"),
    ("expand", "$x.expand($expansion)"),
    ("getitem", "$x[{1:|:-1|::2|1::3|-2:}]"),
    ("getitem", "$x[..., {1:|:-1|::2|1::3|-2:}]"),
    ("narrow", f"$x.narrow($dim, {_HALF}, {_HALF})"),
    ("select", f"$x.select($dim, {{$at|{_HALF}}})"),
    ("chunk", "$x.chunk({2|3}, $dim)[{-1|0}]"),
    ("unfold", "$x.unfold($dim, $k, {1|2})"),
    ("diagonal", "$x.diagonal({0|1|-1}, {0, 1|-1, 0})"),
    ("tril", "$x.{tril|triu}({0|1|-1})"),
    *[("pad", "F.pad($x, [{1, 2|0, 3|0, 0, 2, 0|0, 0, 0, 9}]{|, value=1.5})")] * 2,
    ("pad", 'F.pad($x, [{1, 1|0, 1|2, 0}], mode={"reflect"|"replicate"|"circular"})'),
    ("cat", "torch.cat([$x, $x.flip($dims)], $dim)"),
    ("stack", "torch.stack([$x, $x * 2], $dim)"),
    ("slice_scatter", "$x.slice_scatter($same[..., {1?:1|1:|1::2}] * 2, -1, {1?0, 1|1|1, None, 2})"),
)
# A compiler folds the moves into the loop of what comes before or after them.
_BEFORE = (("mul", "$x * 3"), ("add", "$x + $y"))
_AFTER = (("mul", "$x * 2"), ("sum", "$x.sum($dim)"), ("amax", "$x.amax($dim)"), ("matmul", "$x @ $x.mT"))


def _step(scope: Scope, x: Variable, forms: tuple[tuple[str, str], ...]) -> Variable:
    return scope.journal.first_of(4, lambda: scope.bind(operators.call(scope, *scope.chooser.pick(forms), x)))


@feature("reindexing", 0.07, weight=4, size=2, never="jit")
def reindexing(scope: Scope) -> None:
    """Flips, repeats, slices, pads, reshapes and their like, any after any other."""
    chooser, x = scope.chooser, operands.operand(scope, "if", (1, 4))
    steps = [_BEFORE] * chooser.below(2) + [_MOVES] * chooser.between(2, 4) + [_AFTER] * chooser.below(2)
    statements.make_room(scope, len(steps))
    for forms in steps:
        x = _step(scope, x, forms)


@feature("shifts", 0.05, weight=3, size=2, never="portable convert")
def shift(scope: Scope) -> None:
    """Writes that move the elements of an input, a buffer or a result within its own memory."""
    statements.make_room(scope, 3)
    if is_buffer := bool(scope.owner and not scope.pure and scope.chooser.chance(0.4)):
        x = operands.operand(scope, "f")
        target = scope.peek(Holes(scope, x).expand("${cache:n,n2}"))
    else:
        target = writes.target(scope, (1, 4))
    require(not memory.overlaps_itself(target.value))
    moved = operators.call(scope, *scope.chooser.pick(_SHIFTS), target)
    require(not memory.shares(scope.evaluate(moved), [target.value]))
    # A buffer must stay small however often it is written.
    forms = ["$x.copy_(@)", "$x[1:] = @[1:]", "$x.lerp_(@, 0.25)"]
    forms += [] if is_buffer else ["$x.{add|mul}_(@)"]
    forms += (
        [] if is_buffer or scope.program.has_tag("jit lazy") else ["torch._foreach_{add|mul}_([$x], [@])"]
    )
    statement = operators.call(scope, "copy", scope.chooser.pick(forms), target)
    writes.commit(scope, statement.replace("@", moved), target)
    if is_buffer:
        scope.bind(operators.call(scope, "add", "$x + $state[0].sum()", x, state=target.name))


_STORE = """
    #top
    @torch.library.custom_op(f"{__name__}::$store", mutates_args=["out"])
    def $store(t: torch.Tensor, out: torch.Tensor) -> None:
        out.{copy_|add_}(t)
    #forward
"""
_ARENA = """
    #inputs
    $rows = torch.randn($size, 3)
    #forward
    $length = $rows.size(0)
    $arena = {$rows.new_zeros(6 * $length)|$rows.new_zeros({2 * $length, 3|2, $length, 3})
        |torch.{cat|stack}([$rows, $plain($rows)])|$rows.flatten().repeat(2)}
    $part = $arena{.view(-1)[3 * $length :].view($length, 3)|.view(2, -1, 3)[1]
        |.view(-1, 3){[$length:]|[$length - 1 : -1]|.narrow(0, $length, $length)|[1::2]}}
"""
_READ = "    $y = {$arena + 1|$arena.cumsum(0)|$arena.view(-1, 3)[:$length] - $part}\n"
family(
    "dynamic-offsets",
    0.05,
    "Views that start at a size which every call changes, written by torch's operators and by custom ones.",
    _ARENA + "    {$part.add_($rows)|$part.copy_($rows * 2)|$part.zero_()|$part[0] = 7}\n" + _READ,
    *[_STORE + _ARENA + "    $store($rows, $part)\n" + _READ] * 2,
    only="compile export",
    never="portable convert save",
    nests=False,
)
