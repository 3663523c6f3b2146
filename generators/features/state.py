"""Python state: a kind of value, the place where it lives, and the route by which a call changes it."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass

from torchtrip.generators.base import sandbox
from torchtrip.generators.base.journal import require
from torchtrip.generators.catalogue import forms
from torchtrip.generators.emit.snippets import family, indent, joined
from torchtrip.generators.program.scope import Scope

# More runs than a verdict makes. State that lasts must stay small and valid through them all.
_RUNS = 25
_LONGEST = 80


@dataclass(frozen=True)
class _Kind:
    """In the statements and in `read`, which gives a list of numbers, @ is the value."""

    start: str
    changes: tuple[str, ...]
    read: str
    classes: str = ""


_LIST_CHANGES = (
    *(
        "@.append($int)",
        "@.append(len(@))",
        "@.insert({0|1|-1|9}, $int)",
        "@.extend({[1, 2]|range(2)|@[:1]})",
    ),
    *(
        "@.reverse()",
        "@.sort({|reverse=True})",
        "@[{0|-1}] += 1",
        "@[{1?|:1|1:1}] = [$int, 5]",
        "@ += [$int]",
    ),
    *("@.append(@.pop(0))", "@[0], @[-1] = @[-1], @[0]", "del @[{2?|1::2}]", "@.clear(); @.append($int)"),
    "@.append(1); @.remove(1)",
)
_DICT_CHANGES = (
    *(
        "@[$int] = len(@)",
        "@[1] = @.get(1, 0) + 1",
        "@.setdefault($int, 5)",
        "@.pop($int, None)",
        "@.clear()",
    ),
    *(
        "@.update({{2: 7}|[(3, 1), (1, 4)]})",
        "@[1] = @.pop(1, 3)",
        "@ $or= {$int: 6}",
        "@[8] = 1; @.popitem()",
    ),
    *("@[2] = 0; del @[2]", "@[{True|1.0}] = $int"),
)
_ITEMS = "[i for pair in {@.items()|@.items()|zip(@, @.values())|reversed(@.items())} for i in pair]"
_PLAIN_KINDS = (
    _Kind("$int", ("@ += 1", "@ = (@ + 1) % 3", "@ = -@ + 1", "@ = not @", "@ = @ * 0.5 + 1"), "[@]"),
    _Kind("[3, 1]", _LIST_CHANGES, "{list(@)|[len(@), @[-1]]|@[::-1]|[@.count(1), sum(@)]}"),
    _Kind("{2: 1, 1: 3}", _DICT_CHANGES, _ITEMS),
    _Kind(
        "types.SimpleNamespace(count=1)",
        ("@.count += 1", "@.extra = @.count", 'setattr(@, "extra", $int)', 'vars(@).pop("extra", None)'),
        '[@.count, getattr(@, "extra", -1), len(vars(@))]',
    ),
)
_KINDS = {
    "sets": (
        _Kind(
            "{{1, 4}|set()|set(range(3))}",
            (
                *(
                    "@.add({$int|len(@)|True})",
                    "@.discard($int)",
                    "@ {$or|&|-|^}= {1, $int}",
                    "@.clear()",
                ),
                "@.{update|difference_update|intersection_update|symmetric_difference_update}([$int, 2])",
                "@.add(3); @.remove(3)",
            ),
            "{sorted(@)|[len(@), $int in @]|sorted(@ ^ frozenset([1, 2]))"
            "|[@ <= {1, 2, 4}, @.isdisjoint([2])]}",
        ),
    ),
    "deques": (
        _Kind(
            "collections.deque([3, 1]{|, maxlen=2|, maxlen=3})",
            (
                *(
                    "@.append{|left}({$int|len(@)})",
                    "@.extend{|left}([$int, 5])",
                    "@.rotate({|-1|2})",
                ),
                *("@.append(@.popleft() + 1)", "@.appendleft(@.pop())", "@.reverse()", "@[{0|-1}] += 1"),
                *("@ += [$int]", "@.clear(); @.append($int)"),
            ),
            "{list(@)|[@[0], @[-1], len(@)]|list(reversed(@))|[@.maxlen or 0, *@.copy()]}",
        ),
    ),
    "ordered-dicts": (
        _Kind(
            "collections.OrderedDict([(2, 1), (1, 3)])",
            (
                *_DICT_CHANGES,
                *["@.setdefault(2, 0); @.move_to_end(2{|, last=False})"] * 4,
                *["@[len(@) + 4] = 1; @.popitem(last=False)"] * 2,
            ),
            _ITEMS,
        ),
        _Kind(
            "collections.defaultdict({int|lambda: 2}, {1: 3})",
            (*_DICT_CHANGES, *["@[$int] += 1", "@[1] = @[$int]"] * 4),
            _ITEMS,
        ),
        _Kind("collections.Counter([1, 2, 1])", ("@[$int] += 1", "@.{update|subtract}([$int, 1])"), _ITEMS),
    ),
    "container-subclasses": (
        _Kind(
            "$Stack([3, 1])",
            (*_LIST_CHANGES, *["@.append($int)", "@.marks += 1"] * 3),
            "[*@, @[0], @.marks]",
            """
            class $Stack(list):
                marks = 0
                def {1?append|__getitem__|__contains__}(self, item):
                    {1?super().append(item + 1)|return list.__getitem__(self, item) * 1|return True}
            """,
        ),
        _Kind(
            "$Table({2: 1, 1: 3})",
            (*_DICT_CHANGES, *["@[$int] = 2", "@[1] = @[$int]"] * 3),
            _ITEMS,
            """
            class $Table({dict|collections.OrderedDict}):
                def __missing__(self, key):
                    return key + 1
                def {__setitem__|store}(self, key, item):
                    super().__setitem__(key, item % 5 + 1)
            """,
        ),
        _Kind(
            "$Shape((3, 1))",
            ("@ = $Shape((@[1], @.area() % 5))", "@ = type(@)(@[::-1])", "@ = $Shape(@[1:] + ($int,))"),
            "[*@, @.area()]",
            "class $Shape(tuple):\n    def area(self):\n        return self[0] * self[1]",
        ),
    ),
}

# The definition of `$update`: its start, the depth of its statements and its end. Then the call that runs it.
_ROUTES = (
    ("def $update():", 1, "", "$update()"),
    ("def $update():", 1, "\n    yield", "list($update())"),
    ("class $update:\n    def run(this):", 2, "", "$update().run()"),
    ("class $update:\n    def __init__(this):", 2, "", "$update()"),
    ("class $update:\n    {@staticmethod|@classmethod}\n    def run(*args):", 2, "", "$update.run()"),
)
_PLACES = ("global-state", "class-state", "cell-state", "argument-state")


def _state(scope: Scope, kinds: str = "", place: str = "") -> str:
    program, chooser = scope.program, scope.chooser
    kinds = kinds or chooser.pick(["", *(name for name in _KINDS if name in program.policy.on)])
    places = ["local", "attribute", *(name for name in _PLACES if name in program.policy.on)]
    place = place or (chooser.pick(places) if scope.owner else "local")
    for name in (kinds, place):
        program.uses(name)
    kind = chooser.pick(_KINDS.get(kinds, _PLAIN_KINDS))
    changes = "\n".join(chooser.pick(kind.changes) for _ in range(chooser.between(1, 3)))
    classes, start, changes, read = (
        forms.expand(part, chooser, lambda hole: str(chooser.below(5)) if hole == "int" else f"${hole}")
        for part in (kind.classes, kind.start, changes, kind.read)
    )
    classes = indent(classes, 0)
    _require_lasting(classes, start, changes, read)
    if place in ("global-state", "class-state"):
        # A deque is not among the types of which each model gets its own copy.
        require(kinds != "deques")
        scope.journal.assign(program, "has_outside_state", True)
    if place not in ("local", "argument-state"):
        program.ask_for_calls(2)
    write = _in_cell if place == "cell-state" else functools.partial(_in_place, place)
    return joined(f"#top\n{classes}", write(scope, start, changes, read), "$y = $op($x)")


def _require_lasting(classes: str, start: str, changes: str, read: str) -> None:
    text = f"{classes}\n@ = {start}\nfor _ in range({_RUNS}):\n{indent(changes)}\n    seen = {read}"
    names = sandbox.new_globals()
    sandbox.execute(text.replace("@", "held").replace("$or", "|").replace("$", ""), names)
    require(len(names["seen"]) < _LONGEST and all(abs(number) < 1000 for number in names["seen"]))


def _route(route: tuple[str, int, str, str], declaration: str, changes: str, update: str) -> tuple[str, str]:
    start, depth, end, call = route
    body = indent(f"{declaration}\n{changes}", depth)
    return f"{start}\n{body}{end}", call.replace("$update", update)


def _rebinds(changes: str) -> bool:
    return bool(re.search(r"^@ \S*= ", changes, re.MULTILINE))


def _in_place(place: str, scope: Scope, start: str, changes: str, read: str) -> str:
    chooser = scope.chooser
    setup, held = chooser.pick(
        {
            "local": [("$held = @", "$held")],
            "argument-state": [
                ("#inputs\n$held = @", "$held"),
                ('#inputs\n$held = {"state": @}', '$held["state"]'),
            ],
            "attribute": [
                ("#init\nself.$held = @", "self.$held"),
                ("#init\nself.$held = types.SimpleNamespace(state=@)", "self.$held.state"),
            ],
            # Each new model starts the state anew.
            "global-state": [("#top\n$STATE = @\n#init\nglobal $STATE\n$STATE = @", "$STATE")],
            "class-state": [
                ("#init\n$Owner.$held = @", "{2?$Owner|type(self)}.$held"),
                ("#top\nclass $Registry:\n    state = None\n#init\n$Registry.state = @", "$Registry.state"),
            ],
        }[place]
    )
    is_global, is_name = place == "global-state", "." not in held and "[" not in held
    declaration = f"{'global' if is_global else 'nonlocal'} @" if is_name and _rebinds(changes) else ""
    at_top = is_global or held.startswith("$Registry")
    if chooser.chance(0.5):
        before, text = declaration if is_global else "", changes
    else:
        # Dynamo gives up on a function that defines a class.
        route = chooser.pick(_ROUTES if at_top else _ROUTES[:2])
        before, text = _route(route, declaration, changes, "$update")
        before = f"#top\n{before}" if at_top else before
    steps = (
        [f"$seen = {read}", text] if chooser.chance(0.25) and place != "local" else [text, f"$seen = {read}"]
    )
    uses = re.sub(r"@(?![a-z])", lambda _: held, joined(before, *steps))
    return joined(setup.replace("@", start), uses)


def _in_cell(scope: Scope, start: str, changes: str, read: str) -> str:
    declaration = "nonlocal @" if _rebinds(changes) else ""
    definition, call = _route(scope.chooser.pick(_ROUTES), declaration, changes, "self.$update")
    factory = f"def $make_state():\n    @ = {start}\n{indent(definition)}\n    return $update, lambda: {read}"
    steps = scope.chooser.shuffled([call, "$seen = self.$read()"])
    top = "#top\n" + re.sub(r"@(?![a-z])", "state", factory)
    return joined(top, "#init\nself.$update, self.$read = $make_state()", *steps)


for _name, _summary in (
    ("sets", "Sets and their methods, wherever state lives."),
    ("deques", "Deques, also bounded ones, wherever state lives."),
    ("ordered-dicts", "OrderedDict, defaultdict and Counter, wherever state lives."),
    ("container-subclasses", "Subclasses of list, dict and tuple that override some methods."),
):
    family(_name, 0.035, _summary, functools.partial(_state, kinds=_name))

for _name, _summary in (
    ("global-state", "Globals that calls change and rebind."),
    ("class-state", "Class attributes that calls change and rebind."),
    ("cell-state", "State in the cells of closures that outlive a call."),
    ("argument-state", "Containers and objects that are passed in and changed."),
):
    family(_name, 0.04, _summary, functools.partial(_state, place=_name), nests=False)

family(
    "container-methods",
    0.04,
    "The methods of lists, dicts and namespaces, in local variables and attributes.",
    _state,
    _state,
    """
    #inputs
    $cache = {1?[$like]|{"past": $like}|collections.deque([$like], maxlen=2)}
    #forward
    $y = $op($x) + $cache[{1?0|"past"|-1}]
    {1?$cache.append($y)|$cache[{"past"|"new"}] = $y|$cache.appendleft($y)}
    """,
)
