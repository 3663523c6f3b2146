"""What changes between calls, which a compiler's guards must notice."""

from __future__ import annotations

import functools

from torchtrip.generators.base.feature import trait
from torchtrip.generators.base.journal import require
from torchtrip.generators.emit.snippets import family, indent, joined
from torchtrip.generators.program.scope import Scope

trait("new-dtypes", 0.06, "A later call with another dtype.", only="compile")
trait("new-strides", 0.08, "A later call with other strides.", only="compile")
trait(
    "new-requires-grad",
    0.06,
    "A later call in which an input starts or stops requiring grad.",
    only="compile",
)
trait("sizes-0-and-1", 0.4, "Later calls with batches of one and of none, beside new-sizes.", only="compile")

# Values that are easy to take for one another, and a tensor that depends on which one @ is.
_VALUES = (
    (
        ("2", "3", "0", "1", "-1"),
        "{$y * @|$y + @ % 2|$y + [1, 5, 2, 7][@]|$y + sum(range(@))|$y * 2 if @ else $y}",
    ),
    (("0.5", "2.0", "-1.5", "1.0"), "{$y * @|$y.clamp(max=@)|$y + math.floor(@)|$y + 1 if @ < 1 else $y}"),
    (
        ("1", "1.0", "True"),
        "{torch.full((2,), @)|torch.ones(2, dtype=torch.int32) * @|$y + isinstance(@, int)}",
    ),
    (("0.0", "-0.0"), "{$y * math.copysign(1, @)|torch.copysign($y, torch.tensor(@))}"),
    (("True", "False", "None", "0"), "{$y + 1 if @ else $y|$y + (@ is None)|$y + (@ is False)}"),
    (('"sum"', '"mean"', '"amax"'), '{getattr($y, @)()|$y + len(@)|$y * 2 if @ == "sum" else $y}'),
    (("[1, 2]", "[2, 1]", "[1, 2, 3]", "(1, 2)"), "$y * {@[0]|@[-1]|len(@)|sum(@)|(@ == [1, 2])|(3 in @)}"),
    (("[[1], [2]]", "[[1, 2], []]", "[[2], [1]]"), "$y * {len(@[0])|@[0][0]|sum(map(sum, @[1:]))}"),
    *[
        (
            ('{"a": 1, "b": 2}', '{"b": 2, "a": 1}', '{"a": 1, "c": 2}', "collections.OrderedDict(b=2, a=1)"),
            '$y * {list(@.values())[0]|@[next(iter(@))]|[*@.items()][-1][1]|@.get("b", 5)|list(@).index("a")'
            "|(lambda **kw: [*kw.values()][0])(**@)}",
        )
    ]
    * 2,
    (("{1, 2}", "{1, 3}", "frozenset([1])"), "$y * {(2 in @)|len(@)|max(@)}"),
    (("torch.sin", "torch.cos", "F.relu", "lambda t: t + 1", "lambda t: t + 2"), "@($y)"),
    (tuple(f"functools.partial(torch.add, other={n})" for n in (1, 2)), "@($y)"),
    (tuple(f"(lambda by: lambda t: t * by)({n})" for n in (2, 3)), "@($y)"),
    (("torch.float32", "torch.float64"), "$y.to(@)"),
    (("slice(0, 1)", "slice(1, 3)", "slice(None, None, 2)"), "$y * sum([1, 2, 4][@])"),
    (("range(2)", "range(3)", "range(1, 3)"), "$y + {sum(@)|len(@)}"),
    (
        tuple(f"types.SimpleNamespace({fields})" for fields in ("gain=2", "gain=3", "gain=2, shift=1")),
        '$y * @.gain + {getattr(@, "shift", 0)|hasattr(@, "shift")|len(vars(@))}',
    ),
    (("None", "torch.tensor(2.0)", "3.0", "torch.tensor(3)"), "$y if @ is None else $y * @"),
)
# How a value is set up, how a call reads it, and how it is replaced. @ is the value.
_HOLDERS = (
    ("#init\nself.$setting = @", "self.$setting", "model.$setting = @"),
    ("#init\nself.$setting = @", "self.$setting", "model.$setting = @"),
    ("#top\n$SETTING = @", "$SETTING", "global $SETTING\n$SETTING = @"),
    ("#top\n$OPTIONS = dict(setting=@)", '$OPTIONS["setting"]', '$OPTIONS["setting"] = @'),
    ("#top\nclass $Defaults:\n    setting = @", "$Defaults.setting", "$Defaults.setting = @"),
    (
        "#init\nself.$config = types.SimpleNamespace(setting=@)",
        "self.$config.setting",
        "model.$config.setting = @",
    ),
    (
        "#top\ndef $constant(value):\n    return lambda: value\n#init\nself.$get = $constant(@)",
        "self.$get()",
        "model.$get.__closure__[0].cell_contents = @",
    ),
    ("#top\ndef $default(value=@):\n    return value", "$default()", "$default.__defaults__ = (@,)"),
)


def _changing(scope: Scope, as_argument: bool) -> str:
    chooser = scope.chooser
    pool, use = chooser.pick(_VALUES)
    values = chooser.shuffled(pool)[: chooser.between(2, 3)]
    if as_argument:
        setup, read = "#inputs\n$setting = " + " ?? ".join(values), "$setting"
    else:
        start, read, change = chooser.pick(_HOLDERS)
        picked = f"[{', '.join(values)}][index % {len(values)}]"
        setup = f"{start.replace('@', values[0])}\n#before_call\n{change.replace('@', picked)}"
    return joined(setup, "$y = $op($x)", "$y = " + use.replace("@", read))


family(
    "changing-arguments",
    0.07,
    "Python arguments whose value, type, length or key order differs between calls.",
    functools.partial(_changing, as_argument=True),
    nests=False,
)
family(
    "changing-attributes",
    0.08,
    "Attributes, globals, cells, defaults and submodules that change between calls.",
    *[functools.partial(_changing, as_argument=False)] * 8,
    """
    #init
    self.$table = {1?dict|collections.OrderedDict
        |torch.nn.ModuleDict}(dict(a=torch.nn.Tanh(), b=torch.nn.Softplus()))
    #before_call
    $key = "ba"[index % 2]
    {1?model.$table[$key] = model.$table.pop($key)|model.$table.move_to_end($key)
        |model.$table[$key] = model.$table.pop($key)}
    #forward
    $y = $op($x)
    for f in self.$table.values():
        $y = f($y)
    """,
    """
    #init
    self.$stack = torch.nn.Sequential(torch.nn.Tanh(), torch.nn.LeakyReLU(0.5))
    #before_call
    {model.$stack[0] = [torch.nn.Tanh, torch.nn.Sigmoid][index % 2]()
        |model.$stack[1].negative_slope = [0.5, 2.0][index % 2]
        |del model.$stack[2:]; model.$stack.extend([torch.nn.Sigmoid()] * (index % 2))
        |model.$stack[0].forward = [torch.tanh, torch.cos][index % 2]}
    #forward
    $y = self.$stack($op($x))
    """,
    """
    #init
    self.$gain = torch.nn.Parameter(torch.tensor(2.0))
    #before_call
    {model.$gain.data = torch.tensor(index + 2.0)|model.$gain.detach().fill_(index + 2)}
    #forward
    $y = $op($x) * self.$gain
    """,
    """
    #init
    self.$mode = torch.nn.Identity()
    #before_call
    {1?model.$mode.train(index % 2 == 1)|vars(model.$mode).pop("shift", None)}
    {1?pass|if index % 2: model.$mode.shift = 2}
    #forward
    $y = $op($x) + {1?self.$mode.training|getattr(self.$mode, "shift", 0)}
    """,
    nests=False,
)


def _grad_mode(scope: Scope) -> str:
    require(scope.program.features.count("changing-grad-mode") == 1 and not scope.program.state)
    return """
    #before_call
    torch.set_grad_enabled(index % 2 == {0|1})
    #forward
    $y = $op($x)
    $y = $y + {torch.is_grad_enabled()|$y.requires_grad|1}
    """


family("changing-grad-mode", 0.04, "Calls with grad enabled and disabled in turn.", _grad_mode, nests=False)

# The arguments of a good call, of one that raises and of a good one, and the statement that raises.
_FAILURES = (
    (
        "torch.tensor([1]) ?? torch.tensor([9]) ?? torch.tensor([2])",
        "$y = $y * torch.arange(3.0).{index_select|gather}(0, $choice).sum()",
    ),
    ("1 ?? -1 ?? 2", 'if $choice < 0: raise ValueError("negative")\n$y = $y * $choice'),
    ("1 ?? 0 ?? 2", "$y = $y * (4 // $choice)"),
    ('"a" ?? "c" ?? "b"', '$y = $y * {"a": 2, "b": 3}[$choice]'),
    ("torch.ones(2) ?? torch.ones(3) ?? torch.ones(2)", "$y = $y * ($choice @ torch.ones(2))"),
    (
        "torch.ones(2) ?? -torch.ones(2) ?? torch.ones(2)",
        "$y = $y * torch.linalg.cholesky($choice.diag()).sum()",
    ),
)
_AROUND = (
    "@",
    "with torch.{no_grad()|enable_grad()|set_grad_enabled(False)}:\n@",
    'with torch.autocast("cpu", dtype=torch.bfloat16):\n@',
    "try:\n@\nfinally:\n    $y = $y + 1",
)


def _failing(scope: Scope) -> str:
    require(scope.program.features.count("failing-calls") == 1)
    (values, statement), around = scope.chooser.pick(_FAILURES), scope.chooser.pick(_AROUND)
    scope.program.ask_for_calls(3)
    # Only the second call raises, however many there are.
    values += f" ?? {values.partition(' ?? ')[0]}" * 9
    # A mode that the failing call leaves on shows in the product of the next.
    start = "$y = $op($x) + {(torch.full((1, 2), 0.3) @ torch.ones(2, 1)).sum()|torch.is_grad_enabled()}"
    return joined(
        f"#inputs\n$choice = {values}", start, around.replace("@", indent(statement, around != "@"))
    )


family(
    "failing-calls",
    0.04,
    "A call that raises, also inside a mode, and good calls after it.",
    _failing,
    nests=False,
)
