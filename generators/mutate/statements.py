"""Changes of statements. What a compiler may fuse, fold or overwrite depends on an operator's users."""

from __future__ import annotations

import ast
import copy

from torchtrip.generators.base.journal import Reject, require
from torchtrip.generators.mutate.draft import Draft, reads, statement

# Each keeps the shape and the dtype, so whatever follows stays valid.
_BETWEEN = (
    *("{} + 1", "{} * 2", "{}.flip(-1)", "{}.flip(0)", "{}.clone()", "{}.abs()"),
    *("{}.roll(1, -1)", "{}.roll(-1, -1)"),
    *("{}.mT.contiguous().mT", "{}.flatten().view_as({})", "{} - {}.amax(-1, keepdim=True)"),
    *("{}.mT.reshape({}.shape)", "{}.movedim(0, -1).reshape({}.shape)"),
)


def _position(draft: Draft) -> int:
    return draft.chooser.below(len(draft.forward.body))


def return_intermediate(draft: Draft, donor: Draft) -> None:
    parameters = {parameter.arg for parameter in draft.forward.args.args}
    known = draft.tensors_before(len(draft.forward.body) - 1)
    draft.also_return(draft.pick([name for name in known if name not in parameters]))


def insert_statement(draft: Draft, donor: Draft) -> None:
    """An operand is computed in the same graph, where it was an input or a whole buffer."""
    at = _position(draft)
    later = {node.id for line in draft.forward.body[at:] for node in reads(line)}
    name = draft.pick([name for name in draft.tensors_before(at) if name in later])
    draft.forward.body.insert(at, statement(f"{name} = {draft.chooser.pick(_BETWEEN).replace('{}', name)}"))


def drop_statement(draft: Draft, donor: Draft) -> None:
    """Its result becomes one of its operands."""
    at = _position(draft)
    line, known = draft.forward.body[at], draft.tensors_before(at)
    require(not isinstance(line, ast.Return) and len(draft.forward.body) > 2)
    if isinstance(line, ast.Assign):
        line.value = draft.pick([node for node in reads(line.value) if node.id in known])
    else:
        del draft.forward.body[at]


def keep_some_results(draft: Draft, donor: Draft) -> None:
    """The statements and the inputs that only the others needed go too."""
    *body, last = draft.forward.body
    if not (isinstance(last, ast.Return) and isinstance(last.value, ast.Tuple) and len(last.value.elts) > 2):
        raise Reject
    last.value.elts = draft.chooser.shuffled(last.value.elts)[: len(last.value.elts) // 3]
    kept: list[ast.stmt] = [last]
    needed = {node.id for node in reads(last)}
    for line in reversed(body):
        made = [node for target in getattr(line, "targets", ()) for node in ast.walk(target)]
        is_plain = made and all(isinstance(node, ast.Name | ast.Tuple | ast.Store) for node in made)
        if not is_plain or not needed.isdisjoint(getattr(node, "id", "") for node in made):
            kept.insert(0, line)
            needed.update(node.id for node in reads(line))
    draft.forward.body, parameters = kept, draft.forward.args
    for at in reversed(range(1, len(parameters.args) - len(parameters.defaults))):
        given = [getattr(getattr(call, "elts", [None])[0], "elts", []) for call in draft.calls]
        if parameters.args[at].arg not in needed and all(len(each) >= at for each in given):
            del parameters.args[at]
            for each in given:
                del each[at - 1]


def splice(draft: Draft, donor: Draft) -> None:
    """Some of the other program's statements go on from this one's tensors."""
    start = _position(donor)
    lines = copy.deepcopy(donor.forward.body[start : start + draft.chooser.between(1, 3)])
    lines = [line for line in lines if isinstance(line, ast.Assign)]
    require(lines and "self" not in (node.id for line in lines for node in reads(line)))
    theirs, ours = donor.tensors_before(start), draft.tensors_before(len(draft.forward.body) - 1)
    made = [name for name in ours if name not in (parameter.arg for parameter in draft.forward.args.args)]
    renamed, results = dict[str, str](), list[str]()
    for line in lines:
        draft.forward.body.insert(-1, line)
        for node in reads(line):
            if node.id in theirs and node.id not in renamed:
                # The first operand is a result, so that the two programs' operators meet.
                offered = list(ours) if renamed or not made else made
                alike = [name for name in offered if ours[name].dtype == theirs[node.id].dtype]
                renamed[node.id] = draft.pick(alike or offered)
            node.id = renamed.get(node.id, node.id)
        for target in ast.walk(line):
            if isinstance(target, ast.Name) and isinstance(target.ctx, ast.Store):
                renamed[target.id] = target.id = draft.fresh_name()
                results.append(target.id)
    require(results)
    draft.also_return(results[-1])
    imports = (line for line in donor.tree.body if isinstance(line, ast.Import | ast.ImportFrom))
    draft.tree.body[:0] = [line for line in imports if ast.unparse(line) not in draft.source.split("\n")]


def switch_mode(draft: Draft, donor: Draft) -> None:
    flag = draft.chooser.pick(("TRAINING", "NO_GRAD"))
    # Without layers, gradients or state, neither flag changes anything.
    require("self." in draft.source or (flag == "NO_GRAD" and "requires_grad" in draft.source))
    draft.set_flag(flag, f"{flag} = True" not in draft.source)
