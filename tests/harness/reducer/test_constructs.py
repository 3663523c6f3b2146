import textwrap

import pytest
import torch

from torchtrip.harness.reducer import cause, needs, reduce, size
from torchtrip.oracles.eager.case import load_case

BOX = """
import dataclasses
class Base:
    def apply(self, t):
        return t.cumsum(0)
@dataclasses.dataclass
class Box(Base):
    value: object
    def apply(self, t):
        return super().apply(t) + 1
    @property
    def result(self):
        return self.apply(self.value)
"""
BURIED = {
    "closure": (
        "total = x\ndef add(t):\n    nonlocal total\n    total = total + t.cumsum(0)\nadd(x)\nreturn total",
        "",
    ),
    "lambdas": (
        "both = lambda *fs: lambda t: fs[0](fs[1](t))\nreturn both(abs, lambda t: t.cumsum(0))(x)",
        "",
    ),
    "generator": (
        "stream = stages(x)\nnext(stream)\nreturn stream.send(x + 1)",
        "def stages(t):\n    sent = yield t\n    yield sent.cumsum(0)",
    ),
    "handler": (
        "try:\n    y = [x][1]\nexcept IndexError:\n    y = x.cumsum(0)\nfinally:\n    y += 1\nreturn y",
        "",
    ),
    "match": (
        "match [x, 0]:\n    case [t]:\n        y = t\n    case [t, n]:\n        y = t.cumsum(n)\nreturn y",
        "",
    ),
    "classes": ("return Box(x).result", BOX),
    "pipeline": (
        "return sum(itertools.chain(map(lambda t: t.cumsum(0), collections.deque([x, x])), [x]))",
        "import collections, itertools",
    ),
}


@pytest.mark.parametrize("name", BURIED)
def test_an_operators_bug_has_one_key_whatever_python_is_around_it(name, case, faulty, recorder):
    body, before = BURIED[name]
    backend = faulty("cumsum")
    reduced = reduce(case(body, before=before), backend, recorder).source
    assert cause(reduced, backend, recorder) == ("cumsum",)
    assert size(reduced).lines <= 10


def outputs(source):
    with load_case(source) as loaded:
        model, seen = loaded.model(), []
        for index, call in enumerate(loaded.calls()):
            if loaded.before_call:
                loaded.before_call(model, index)
            seen.append(repr(model(*call.args, **call.kwargs)))
        return seen


def misreading(old, new):
    """A faulty compiler, which takes one piece of text for another."""

    def fails(source):
        try:
            return outputs(source) != outputs(source.replace(old, new))
        except Exception:
            return False

    return fails


def key(source, fails, recorder):
    assert fails(source)
    return cause(reduce(source, fails, recorder).source, fails, recorder)


def test_two_bugs_of_python_in_one_program_get_two_keys(case, recorder):
    source = case(
        """
        gain = 1
        def update():
            nonlocal gain
            gain = 2
        update()
        queue = collections.deque([1, 2])
        queue.appendleft(3)
        return x.sin() * gain + queue[0]
        """,
        before="import collections",
    )
    lost_write = key(source, misreading("nonlocal ", "pass; lambda: "), recorder)
    wrong_end = key(source, misreading("appendleft", "append"), recorder)
    assert lost_write == ("py:nonlocal",)
    assert "appendleft" in wrong_end and "py:nonlocal" not in wrong_end


def test_one_bug_has_one_key_wherever_the_state_lives(case, recorder):
    start, use = "collections.deque([1, 2])", "@.appendleft(3)\nreturn x * @[0]"
    sources = (
        case(f"queue = {start}\n" + use.replace("@", "queue"), before="import collections"),
        case(use.replace("@", "self.queue"), init=f"self.queue = {start}", before="import collections"),
        case(use.replace("@", "QUEUE"), before=f"import collections\nQUEUE = {start}"),
        case(use.replace("@", "queue"), f"torch.randn(2), {start}", "x, queue", before="import collections"),
    )
    assert len({key(source, misreading("appendleft", "append"), recorder) for source in sources}) == 1


def test_the_hook_stays_while_calls_change_a_global(case, recorder):
    def fails(source):
        return "py:global" in needs(source)

    hook = "\n\ndef before_call(model, index):\n    pass\n"
    source = case("global COUNT\nCOUNT += 1\nreturn x * COUNT", before="COUNT = 0") + hook
    assert "def before_call" in reduce(source, fails, recorder).source


def test_an_idle_hook_goes(case, faulty, recorder):
    hook = "\n\ndef before_call(model, index):\n    model.gain = [1, 2][index % 2]\n"
    source = case("return x.cumsum(0) * self.gain", init="self.gain = 1") + hook
    assert "before_call" not in reduce(source, faulty("cumsum"), recorder).source


@pytest.mark.parametrize("needs_overlap", [True, False])
def test_shared_inputs_are_named_only_where_the_failure_needs_them(needs_overlap, faulty, recorder):
    def overlaps(args, kwargs):
        tensors = [arg for arg in args if torch.is_tensor(arg)]
        return len({tensor.untyped_storage().data_ptr() for tensor in tensors}) < len(tensors)

    source = textwrap.dedent("""
        import torch

        class Model(torch.nn.Module):
            def forward(self, x, y):
                return torch.maximum(x, y)

        def get_inputs():
            base = torch.randn(3)
            return [base[1:], base[:-1]]
    """)
    backend = faulty("maximum", overlaps) if needs_overlap else faulty("maximum")
    assert ("py:aliased-inputs" in cause(source, backend, recorder)) == needs_overlap


@pytest.mark.slow
def test_the_branches_of_a_cond_become_plain(case, recorder):
    top = "def yes(x):\n    return x.lerp(torch.tensor([1.0]), 0.5)\ndef no(x):\n    return x.softmax(0)"
    source = case("return torch.cond(x.sum() > 0, yes, no, (x,))", before=top)
    small = reduce(source, lambda text: "torch.cond" in text and "torch.tensor(" in text, recorder).source
    assert "torch.cond" in small and "lerp" not in small and "softmax" not in small


def test_an_input_that_is_only_returned_goes(recorder):
    source = textwrap.dedent("""
        import torch

        class Model(torch.nn.Module):
            def forward(self, x, y):
                y.sin_()
                return x

        def get_inputs():
            return [torch.randn(2), torch.randn(2)]
    """)
    small = reduce(source, lambda text: ".sin_()\n" in text and "return" in text, recorder).source
    assert "def forward(self, x):" in small


def test_a_function_that_is_passed_around_loses_its_unread_parameters(case, recorder):
    body = "def f(first, second):\n    return second.cumsum(0)\nreturn functools.partial(f, x)(x)"
    source = case(body, before="import functools")
    small = reduce(
        source, lambda text: "partial(" in text and "cumsum" in text and text.count("def ") > 2, recorder
    )
    assert "first" not in small.source


@pytest.mark.slow
def test_what_follows_a_cond_is_reduced_too(case, recorder):
    top = "def yes(x):\n    return x.sin()\ndef no(x):\n    return x.cos()"
    source = case("a = torch.cond(x.sum() > 0, yes, no, (x,))\nreturn [a, x][0].cumsum(0)", before=top)
    small = reduce(source, lambda text: ".cumsum(" in text, recorder).source
    assert "return x.cumsum(0)" in small and "cond" not in small


def test_a_comprehension_gives_way_to_what_it_goes_through(case, recorder):
    source = case("a = {1: 3}\nreturn x, [c for b in zip(a, a.values()) for c in b]")
    small = reduce(source, lambda text: "[c for" in text or "list(a.values())" in text, recorder).source
    assert "list(a.values())" in small


BACKWARD = """
class Custom(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.sin()
    @staticmethod
    def backward(ctx, gradient):
        return gradient.exp().tanh().cos() * 3
"""
COUNTER = "n = 0\ndef f():\n    nonlocal n\n    n += 1\n    return n\n"


@pytest.mark.parametrize(
    ("parts", "needed", "gone"),
    [
        ({"body": "return (lambda a: a.sin())(x.cos())"}, {"sin", "cos"}, "lambda"),
        (
            {"body": COUNTER + "return x * {'a': [sorted({f()})]}['a'][0][0]"},
            {"mul", "py:nonlocal"},
            "sorted",
        ),
        ({"body": "a, b, c = x.sin(), x.cos(), x.exp()\nreturn a * b + c"}, {"sin", "mul"}, "a, b, c"),
        (
            {
                "body": "return f(a=x, b=x.cos())",
                "before": "def f(a, b):\n    if a.dim():\n        return a.sin() * b\n    return a",
            },
            {"sin", "cos", "py:if"},
            "b=",
        ),
        ({"body": "return Custom.apply(x)", "before": BACKWARD}, {"sin", "tanh"}, "* 3"),
        ({"body": "return self.f(x)", "init": "self.f = torch.nn.Linear(4, 4).eval()"}, {"linear"}, "eval"),
    ],
    ids=["called lambda", "nested Python value", "tuple assignment", "keywords", "backward", "eval"],
)
def test_syntax_that_only_one_pass_removes_goes(case, recorder, parts, needed, gone):
    small = reduce(case(**parts), lambda text: needed <= needs(text), recorder).source
    assert needed <= needs(small) and gone in case(**parts) and gone not in small


def test_a_wrong_python_value_keeps_one_plain_tensor_operator_and_no_wrapping(recorder):
    source = textwrap.dedent("""
        import torch

        class Model(torch.nn.Module):
            def forward(self, x, y):
                try:
                    a = (divmod(7, 2),)
                except Exception as error:
                    a = None
                return {2: x + y}, a

        def get_inputs():
            x, y = torch.randn(2), torch.randn(2)
            return [x, y]
    """)

    def fails(text):
        has_all = all(word in text for word in ("divmod(", "x +", "try:"))
        return has_all and "(3, 1)" in outputs(text)[0]

    reduced = reduce(source, fails, recorder).source
    assert "return (x + 1, a)" in reduced and "except Exception:" in reduced and ",)" not in reduced
    assert "return [torch.randn(2)]" in reduced


@pytest.mark.parametrize(
    "bystander", ["{a: x + a for a in range(4)}", "dict({'a': x + 1})", "sorted([2], key=lambda v: v * x)"]
)
def test_what_only_makes_dynamo_take_the_frame_becomes_one_addition(case, recorder, bystander):
    def fails(source):
        return "[2, 1].count(1)" in source and size(source).operators > 0

    reduced = reduce(case(f"return {bystander}, [2, 1].count(1)", "torch.randn(1)"), fails, recorder).source
    assert "return (x + 1, [2, 1].count(1))" in reduced
