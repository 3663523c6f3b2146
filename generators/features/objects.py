"""Classes as Dynamo sees them: dataclasses, properties, protocols, inheritance, identity and `match`."""

from __future__ import annotations

from torchtrip.generators.emit.snippets import family, indent, joined
from torchtrip.generators.program.scope import Scope


def _object(scope: Scope, classes: str, *uses: str) -> str:
    """An instance of `$Box`, which has a tensor `value`, built in the call or kept by the module."""
    chooser = scope.chooser
    made = "$box = $Box($x)"
    if scope.owner and not scope.pure and not scope.program.has_tag("static") and chooser.chance(0.3):
        # The tensor goes again, or the next call would find an old autograd graph there.
        made = "#init\nself.$box = $Box(0.0)\n#forward\n$box = self.$box\n$box.value = $x"
        ending = "$box.value = 0.0"
    else:
        ending = ""
    steps = [chooser.pick(uses) for _ in range(chooser.between(1, 3))]
    return joined("#top\n" + indent(classes, 0), made, "$y = $op($x)", *steps, "$y = $y + $box.value", ending)


def _dataclass(scope: Scope) -> str:
    return _object(
        scope,
        """
        @dataclasses.dataclass{||(slots=True)|(order=True)|(eq=False)}
        class $Box:
            value: torch.Tensor = dataclasses.field(compare=False)
            gain: float = {$float|dataclasses.field(default=$float, kw_only=True)}
            log: list = dataclasses.field(default_factory=list)
            count: int = dataclasses.field(default=0, init=False)
            def __post_init__(self):
                self.count = {len(self.log) + 1|$int}
        """,
        "$box.gain = -$box.gain\n$y = $y * $box.gain",
        "$box.value = $op($y)",
        "$box.log[:] = [$int]\n$y = $y + len($Box($x).log) + $box.log[0]",
        "$other = dataclasses.replace($box, {gain=$float|value=$y|log=[1, 2]})\n"
        "$y = $other.value * $other.gain + $other.count + ($other.log is $box.log)",
        "$y = $y + ($box {==|!=} $Box($x{|, gain=$float}))",
        "$y = $y + len(dataclasses.fields($box)) + getattr($box, dataclasses.fields($box)[1].name)",
        "$other = copy.copy($box)\n$other.gain = 7.0\n$y = $y * $box.gain + $other.gain",
    )


family(
    "dataclasses",
    0.04,
    "Dataclasses with defaults, factories, slots, comparison, replace and frozen fields.",
    _dataclass,
    _dataclass,
    """
    #top
    @dataclasses.dataclass(frozen=True)
    class $Config:
        gain: float = $float
        steps: int = 1
    #forward
    $config = $Config({|steps=2|$float, 2})
    $table = {$config: $op($x), $Config(): $x}
    try:
        {$config.gain = 9.0|object.__setattr__($config, "gain", $config.gain)|del $config.steps}
    except dataclasses.FrozenInstanceError:
        $table[$config] = $x + 1
    $y = $table[$config] * $config.gain + len($table)
    """,
)


def _property(scope: Scope) -> str:
    return _object(
        scope,
        """
        class $Scaled:
            def __set_name__(self, owner, name):
                self.name = "_" + name
            def __get__(self, box, owner=None):
                return self if box is None else getattr(box, self.name, 1) * 2
            def {__set__|__set__|assign}(self, box, number):
                setattr(box, self.name, number + 1)
        class $Box:
            def __init__(self, value):
                self.value, self.stored, self.reads = value, $int, 0
            @property
            def level(self):
                {pass|self.reads = (self.reads + 1) % 3}
                return self.stored * 2 + self.reads
            @level.setter
            def level(self, number):
                self.stored = {number + 1|max(number, 2)|-number} % 5
            @level.deleter
            def level(self):
                self.stored = 0
            @property
            def result(self):
                return $op(self.value)
            width = $Scaled()
        """,
        "$box.level {=|=|+=} $int\n$y = $y * $box.level + $box.stored",
        'setattr($box, "level", $int)\n$y = $y + {getattr($box, "level")|$box.stored}',
        "del $box.level\n$y = $y + $box.level",
        "$box.width = $int\n$y = $y + $box.width",
        "$y = $y + $box.result",
        '$box.__dict__["{level|width}"] = 9\n$y = $y + $box.level + $box.width',
        "$Box.level.fset($box, $int)\n$y = $y - $Box.level.fget($box)",
    )


family("properties", 0.04, "Properties with setters and deleters, and descriptors.", _property)

# Methods for a class with a tensor `value` and a number `count`, each with statements that use them.
_PROTOCOLS = (
    (
        "def __getattr__(self, name):\n"
        '    if name.startswith("times"): return self.value * len(name)\n'
        "    raise AttributeError(name)",
        '$y = $y + {$box.times|getattr($box, "times_two")|getattr($box, "absent", 2)'
        '|hasattr($box, "absent")}',
    ),
    (
        "def __setattr__(self, name, item):\n"
        "    {object.__setattr__(self, "
        '|super().__setattr__(}name, item % 3 + 1 if name == "count" else item)',
        "$box.count {=|+=} $int\n$y = $y * $box.count",
    ),
    (
        "def __getattribute__(self, name):\n"
        '    return 4 if name == "virtual" else {object.__getattribute__(self, '
        "|super().__getattribute__(}name)",
        "$y = $y * $box.virtual + $box.count",
    ),
    (
        "def __getitem__(self, at):\n    if at > 2: raise IndexError(at)\n    return self.value * at\n"
        "def __setitem__(self, at, item):\n    self.value = item + at",
        "{$box[$int] = $y|$box[1] += $y|$y = $y + sum($box)|$y = $y - $box[-1]}",
    ),
    ("def __call__(self, t, *, by=1):\n    return $op(t) + self.count * by", "$y = $box($y{|, by=$int})"),
    (
        "def {1?__len__|__bool__}(self):\n    return {1?self.count % 2|self.count == 1}",
        "$y = {$y * 2 if $box else $y - 1|$y + (not $box)|$y + bool($box)|$y + (($box or None) is None)}",
    ),
    ("def __contains__(self, item):\n    return item % 2", "$y = $y + ($int {in|not in} $box)"),
    (
        "def __iter__(self):\n    yield self.value\n    yield $op(self.value)",
        "$y = {sum($box, $y)|$y + [*$box][1]}",
    ),
    (
        "def __add__(self, other):\n    return self.value + 2 * other\n"
        "def __radd__(self, other):\n    return self.value - other\n"
        "def __iadd__(self, other):\n    self.value = self.value * other\n    return self",
        "{$y = $box + $y|$y = $y + ($int + $box)|$y = $y + $box|$box += $y}",
    ),
    (
        "def __eq__(self, other):\n    return {other == self.count|NotImplemented}\n"
        "def __hash__(self):\n    return 1\ndef __lt__(self, other):\n    return self.count < other",
        "$y = $y + ({$box == 1|1 != $box|$box < $int|$int > $box|$box in [1, 2]|{$box: 3}.get($box, 5)})",
    ),
    (
        "def __index__(self):\n    return self.count % 2\ndef __float__(self):\n    return 1.5\n"
        "def __neg__(self):\n    return -self.value",
        "$y = $y + {[2, 3][$box]|float($box)|int($box)|len(range($box))|-$box}",
    ),
    (
        'def __str__(self):\n    return "box" * self.count',
        '$y = $y + len({str($box)|f"{$box}!"|"%s" % ($box,)})',
    ),
)


def _protocols(scope: Scope) -> str:
    drawn = scope.chooser.shuffled(_PROTOCOLS)[: scope.chooser.between(1, 2)]
    start = "class $Box:\n    def __init__(self, value):\n        self.value, self.count = value, {1|2}"
    return _object(
        scope, "\n".join([start, *(indent(each[0]) for each in drawn)]), *(each[1] for each in drawn)
    )


family("protocols", 0.06, "__getattr__, __setattr__, __getitem__, __call__, operators and more.", _protocols)


def _hierarchy(scope: Scope) -> str:
    return _object(
        scope,
        """
        class $Base:
            gain = $float
            def __init__(self, value):
                self.value = value
            def apply(self, t):
                return $op(t) * self.gain
            @classmethod
            def make(cls, t):
                return cls(t * cls.gain)
            @staticmethod
            def shift(t):
                return t + $int
        class $Left($Base):
            {gain = -1.5|pass}
            def apply(self, t):
                return {super().apply(|super($Left, self).apply(|$Base.apply(self, }t + 1)
        class $Right($Base):
            def apply(self, t):
                return super().apply(t) * {2|super().gain}
            @classmethod
            def make(cls, t):
                return super().make(t - 1)
        class $Box({$Left|$Right|$Left, $Right|$Right, $Left}):
            def __init__(self, value):
                super().__init__({value|value=value * 2})
        """,
        "$y = $box.apply($y)",
        "$y = {$Base.apply($box, |super($Box, $box).apply(}$y)",
        "$y = {$box|$Box|type($box)|$Base}.make($y).value",
        "$y = {$box|$Box}.shift($y)",
        "$box.gain = $float\n$y = $box.apply($y) + $Box.gain",
        "$box.shift = torch.cos\n$y = $box.shift($y)\ndel $box.shift",
        "$y = $y + len(type($box).__mro__) + {isinstance($box, $Left)|issubclass($Box, $Right)}",
    )


family(
    "inheritance",
    0.04,
    "Single and multiple inheritance, super(), class and static methods, also among modules.",
    _hierarchy,
    _hierarchy,
    """
    #top
    class $Parent(torch.nn.Module):
        def __init__(self, gain):
            super().__init__()
            self.gain = torch.nn.Parameter(torch.tensor(gain))
        def activate(self, t):
            return $plain(t)
        def forward(self, t):
            return self.activate(t) * self.gain
    class $Child($Parent):
        def {1?activate|forward|__call__}(self, t):
            return super().{1?activate|forward|__call__}($op(t)) + $int
    #init
    self.$child = $Child($float)
    #forward
    $y = {self.$child(|self.$child.forward(|$Parent.forward(self.$child, }$x)
    """,
    never="",
)

_THINGS = (
    *(
        "$x",
        "$y",
        "$held",
        "$held[0]",
        "$alias",
        "list($held)",
        "$held[:]",
        "None",
        "True",
        "$x.shape",
        "$x.dtype",
    ),
    *(
        "$x.contiguous()",
        "$x.to($x.dtype)",
        "$y.add_(1)",
        "$x.view_as($x)",
        "$x.detach()",
        "torch.sin",
        "$x.size",
    ),
)
_TYPES = (
    *("torch.Tensor", "torch.nn.Parameter", "(list, tuple)", "tuple", "int", "bool", "float", "torch.Size"),
    *("collections.abc.Sequence", "collections.abc.Callable", "int $or None", "torch.dtype", "object"),
)


def _questions(scope: Scope) -> str:
    chooser = scope.chooser

    def question() -> str:
        one, other = chooser.pick(_THINGS), chooser.pick(_THINGS[:9])
        typed = chooser.pick((one, "$x.dim()", "$x.numel() / 2", "$x.numel() > 1"))
        return chooser.pick(
            (
                f"{one} {{is|is not}} {other}",
                f"{one} is {{$x|$y|$held}}",
                f"isinstance({typed}, {chooser.pick(_TYPES)})",
                f"type({typed}) is {{torch.Tensor|list|int|type({other})}}",
                f'{{callable({one})|torch.is_tensor({one})|hasattr({one}, "shape")}}',
            )
        )

    asked = ", ".join(question() for _ in range(chooser.between(2, 3)))
    return f"$y = $op($x)\n$held = [{{$x|$y}}]\n$alias = $held\n$seen = [{asked}]\n$y = $y + len($alias)"


family("identity", 0.04, "is, isinstance, type, callable and hasattr, on tensors and containers.", _questions)

_SUBJECTS = (
    *("[$x, $int]", "($x, $x, $int)", '{"value": $x, "gain": $int}', '{"value": $x}', "$Pair($x, $int)"),
    *("$x", "$x.dim()", "$x.shape", '"sum"', "None", "True", "[[$x], 2.0]"),
)
_CASES = (
    ("[torch.Tensor() as t, int(i)]{| if i % 2}", "t * i"),
    ("[torch.Tensor() as t, *$rest]", "t + len($rest)"),
    ("[[t], float() $or int() as i]", "t - i"),
    ('{"value": t, "gain": {1?i|1 $or 2}}', "t * {1?i|5}"),
    ('{"value": t, **$rest}', "t - len($rest)"),
    ("$Pair({t, i|t, gain=i|gain=i, value=t}){| if i != 1}", "t / (i + 1)"),
    ("torch.Tensor({|ndim=2|dtype=torch.float32})", "$op($x)"),
    ("{1 $or 2|0|int()|True}", "$x + 3"),
    ('{"sum" $or "mean"|str()|None}', "$x * 4"),
    ("{(_, _)|[int(), *_]|[]}", "$x - 5"),
)


def _match(scope: Scope) -> str:
    chooser = scope.chooser
    cases = [f"    case {pattern}: $y = {value}" for pattern, value in chooser.shuffled(_CASES)[:4]]
    text = "\n".join([f"match {chooser.pick(_SUBJECTS)}:", *cases, "    case _: $y = $op($x)"])
    pair = """
    #top
    {1?@dataclasses.dataclass|}
    class $Pair{1?|(NamedTuple)}:
        value: torch.Tensor
        gain: int
    """
    return joined(pair if "$Pair" in text else "", text)


family("match", 0.04, "match with sequence, mapping, class and literal patterns, and guards.", _match)
