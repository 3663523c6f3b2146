"""Python's functions as Dynamo sees them: closures, lambdas, generators, iterators and their libraries."""

from __future__ import annotations

from torchtrip.generators.base.feature import trait
from torchtrip.generators.emit.snippets import family, joined
from torchtrip.generators.program.scope import Scope

trait("graph-breaks", 0.4, "Graph breaks between any two statements, of any function.", only="compile")

family(
    "closures",
    0.05,
    "Inner functions that read and rebind the variables around them, also after those change.",
    """
    $total = $x
    def $add(t):
        nonlocal $total
        $total = $total + $op(t)
        return {$total|t}
    $first = $add($x)
    {pass|$total = $total * $float|$add($first)}
    $y = {$add($first) - $total|$total - $add($first)|$total + $first}
    """,
    """
    #top
    def $make_counter(count):
        def advance(by=1):
            nonlocal count
            count += by
            return count
        return advance, lambda: count
    #forward
    $advance, $peek = $make_counter($int)
    $other = {$advance|$make_counter($int)[0]}
    $seen = [$advance(), $other({$int|by=$int}), $peek()]
    $y = $op($x) * $peek()
    """,
    """
    $gain = $float
    def $scale(t{|, $gain=$gain|, *, $gain=$gain}):
        return $op(t) * $gain
    $first = $scale($x)
    $gain = {$gain + 1|$first|-$gain}
    $y = $scale($first)
    """,
    """
    def $outer(t):
        kept = $op(t)
        def inner(depth):
            nonlocal kept
            kept = kept + depth
            return inner(depth - 1) * $float if depth else t
        return {inner(2) + kept|kept + inner(1)}
    $y = $outer($x)
    """,
    """
    #top
    def $decorate(f):
        {@functools.wraps(f)|}
        def wrapper(*args, **kwargs):
            wrapper.calls += 1
            return f(*args, **kwargs) + wrapper.calls
        wrapper.calls = 0
        return wrapper
    #forward
    @$decorate
    def $step(t, {|/, |*, }gain=$float):
        return $op(t) * gain
    $y = $step($step($x), {gain=$float|**{"gain": $float}})
    """,
    never="",
)

family(
    "lambdas",
    0.04,
    "Lambdas with late binding, defaults and starred arguments, in lists and as sort keys.",
    """
    $steps = [lambda t{|, i=i}: $op(t) + i for i in range({2|3})]
    $y = $x
    for f in {$steps|reversed($steps)|$steps[::-1]|$steps[1:]}:
        $y = f($y)
    """,
    """
    $compose = lambda *fs: lambda t: {fs[0](fs[1](t))|fs[-1](t) - fs[0](t)}
    $y = $compose(lambda t: $op(t), {torch.sin|lambda t, *rest, by=$int: t + by + len(rest)})($x)
    """,
    """
    $pairs = [($int, $x), ($int, $op($x)), ($int, $plain($x))]
    $y = {1?min|max|sorted|sorted}($pairs, key=lambda pair: {pair[0]|-pair[0]|pair[0] % 2}{1?
        |||, reverse=True}){1?||[0]|[0]}[1]
    """,
    """
    $table = {"up": lambda t, **kw: $op(t) + len(kw), "down": lambda *ts, **kw: ts[-1] - kw.get("by", 1)}
    $y = $table[{"up"|"down"}](*[$plain($x)], **{{}|{"by": $int}|dict(by=$int, unused=None)})
    """,
    never="",
)

_GENERATORS = (
    """
    def $produce(t, log):
        for i in range(3):
            sent = yield $op(t)
            log.append(i)
            t = t + (i if sent is None else sent)
    """,
    """
    def $produce(t, log):
        try:
            while len(log) < 4:
                try:
                    sent = yield t
                    t = $op(t) if sent is None else t - sent
                    log.append(1)
                except ValueError:
                    log.append(2)
        {finally|except GeneratorExit}:
            log.append(3)
    """,
    """
    def $part(t):
        sent = yield $op(t)
        yield t if sent is None else t * sent
        return $int
    def $produce(t, log):
        log.append((yield from $part(t)))
        yield from {$part(t + 1)|[t, -t]|(t + i for i in range(2))}
    """,
    """
    def $produce(t, log):
        with {torch.no_grad()|contextlib.nullcontext()}:
            first = $op(t)
        log.append(len(log))
        second = yield first
        yield {first + t|(t if second is None else second * t)}
        yield t * len(log)
    """,
)
_RESUMPTIONS = (
    *("next($stream)", "$stream.send($y)", "$stream.send($float)", "$stream.send(None)", "next($stream, $x)"),
    *("$stream.throw(ValueError())", "sum($stream, $x)", "[$x, *$stream][-1]"),
    "sum(t * i for i, t in zip((2, 3), $stream))",
)


def _generator(scope: Scope) -> str:
    chooser = scope.chooser
    steps = [f"$y = $y + {chooser.pick(_RESUMPTIONS)}" for _ in range(chooser.between(1, 2))]
    return joined(
        chooser.pick(("\n    #top", "\n    #top", "")) + chooser.pick(_GENERATORS),
        "$log = []\n$stream = $produce($x, $log)\n$y = next($stream)",
        *steps,
        # Left open, a generator would be closed whenever its last reference goes.
        "{1?$stream.close(); $seen = $log|$seen = list($log); $stream.close()}",
    )


family("generators", 0.06, "Generators driven by next, send, throw and close, and yield from.", _generator)

_SOURCES = (
    *("[3, 1, 2, 1]", "range(1, 6)", "(2, 0, 5)", "{4: 1, 2: 3}", "{4: 1, 2: 3}.values()"),
    *("reversed([1, 2, 4])", "(i * i for i in range(4))", "range(7, 0, -2)"),
)
_BUILTIN_ADAPTERS = (
    *("map(lambda i: i + $int, @)", "filter({None|lambda i: i % 2}, @)", "map(max, @, [2, 2, 2])"),
    *("(i * j for i, j in enumerate(@{|, 1|, start=2}))", "(i - j for i, j in zip(@, range(3)))"),
    *("reversed(list(@))", "sorted(@{|, reverse=True|, key=lambda i: i % 2})", "iter(@)"),
)
_ITERTOOLS_ADAPTERS = (
    *("itertools.chain(@, [$int])", "itertools.islice(@, {2|1, None|0, 4, 2})", "itertools.tee(@)[1]"),
    "itertools.accumulate(@{|, operator.mul|, max|, initial=$int})",
    "itertools.{takewhile|dropwhile|filterfalse}(lambda i: i {!= 1|% 2|< 3}, @)",
    "itertools.starmap(operator.sub, itertools.{pairwise(@)|product(@, [1, 2])|product(@, repeat=2)})",
    "itertools.starmap(operator.sub, itertools.{combinations|permutations}(@, 2))",
    "map(sum, itertools.zip_longest(@, [1, 2], fillvalue=$int))",
    "map(sum, zip(@, itertools.{count($int)|count(1, 2)|repeat($int)|repeat(1, 2)|cycle([1, 2])}))",
    "(j + len(list(group)) for j, group in itertools.groupby(@{|, key=lambda i: i % 2}))",
    "itertools.chain.from_iterable([i, 1] for i in @)",
    "itertools.compress(@, [1, 0, 1, 1])",
)
_CONSUMERS = (
    "$seen = [next($numbers, -1), *$numbers]\n$y = $op($x)",
    "$y = $x * next($numbers, 2)\nfor i in $numbers:\n    $y = $plain($y) + i\n$y = $op($y)",
    "$y = $op($x)\nfor i in $numbers:\n    $y = $y + i\n    if i % 2: break\n$seen = list($numbers)",
    "$seen = [{any|all}(i > 1 for i in $numbers), {sum($numbers)|max($numbers, default=0)}]\n$y = $op($x)",
    "$seen = [i - j for i, j in zip($numbers, $numbers)]\n$y = $op($x)",
    "$seen = [$int in $numbers, len(tuple($numbers))]\n$y = $op($x)",
    "$head, *$tail = $numbers\n$y = $op($x) * $head\n$seen = $tail",
)


def _pipeline(scope: Scope, adapters: tuple[str, ...]) -> str:
    chooser = scope.chooser
    text = chooser.pick(_SOURCES)
    if chooser.chance(0.3):
        text = chooser.pick(_BUILTIN_ADAPTERS).replace("@", text)
    # An iterator that two stages share shows how far each has read it.
    lines = [f"$source = iter({text})", f"$numbers = iter({chooser.pick(adapters).replace('@', '$source')})"]
    lines.append(chooser.pick(_CONSUMERS))
    if "tee" not in lines[1] and chooser.chance(0.4):
        lines.append("$y = $y + next($source, 9)")
    return "\n".join(lines)


family(
    "iterators",
    0.05,
    "Lazy map, filter, zip and enumerate, iterators that are partly read, and classes with __next__.",
    *[lambda scope: _pipeline(scope, _BUILTIN_ADAPTERS)] * 2,
    """
    #top
    class $Countdown:
        def __init__(self, value, left):
            self.value, self.left = value, left
        def __iter__(self):
            return self
        def __next__(self):
            if not self.left:
                raise StopIteration
            self.left -= 1
            self.value = $op(self.value)
            return self.value
    #forward
    $steps = $Countdown($x, {2|3})
    $y = {next($steps)|next(iter($steps))|$x}
    $y = $y + {sum($steps)|list($steps)[-1]|next($steps, $x)|sum(t * i for i, t in zip([2], $steps))}
    $seen = $steps.left
    """,
    """
    $parts = [$x, $op($x)]
    $cursor = {iter($parts)|reversed($parts)|map(torch.sin, $parts)|(t + 1 for t in $parts)}
    $y = next($cursor)
    {$parts.append($y * 2)|$parts[{0|1}] = $y * 3|$parts.insert(0, -$y)|$parts.pop()}
    $y = $y + sum($cursor)
    """,
)
family(
    "itertools",
    0.04,
    "Pipelines of itertools over numbers and tensors.",
    *[lambda scope: _pipeline(scope, _ITERTOOLS_ADAPTERS)] * 3,
    """
    $parts = [$x, $op($x), $plain($x)]
    $y = {sum(t * f for t, f in itertools.{pairwise($parts)|combinations($parts, 2)})
        |list(itertools.accumulate($parts{|, torch.maximum|, lambda t, f: t - f}))[{1|-1}]
        |sum(itertools.islice(itertools.{cycle($parts)|chain($parts, $parts)}, 1, 5))}
    """,
)
family(
    "functools",
    0.04,
    "partial, reduce, cached_property, singledispatch and cmp_to_key, and the operator module.",
    """
    def $blend(t, other, gain=1.0, shift=0):
        return $op(t) * gain - other + shift
    $bound = functools.partial($blend, {$x|$plain($x)}{|, gain=$float|, shift=$int})
    {pass|$bound = functools.partial($bound, gain=$float)|$bound.keywords["shift"] = $int}
    $y = $bound({$x|other=$x|$x, shift=$int|$bound.args[0] + len($bound.keywords)})
    """,
    """
    $y = functools.reduce({operator.sub|operator.mul|torch.maximum|lambda t, f: $op(t) - f},
        {[$x, $op($x)]|($x + i for i in range(3))|[$plain($x)]}{|, $x})
    """,
    """
    #top
    class $Lazy:
        def __init__(self, value):
            self.value, self.runs = value, 0
        @functools.cached_property
        def result(self):
            self.runs += 1
            return $op(self.value)
        shifted = functools.partialmethod(lambda self, by: self.result + by, $int)
    #forward
    $lazy = $Lazy($x)
    $y = $lazy.{result|shifted()}
    {$lazy.value = $y|del $lazy.result|$lazy.result = $x}
    $y = $y + $lazy.result
    $seen = $lazy.runs
    """,
    """
    #top
    @functools.singledispatch
    def $convert(value, t):
        return $op(t)
    $convert.register({int|float|bool|list}, lambda value, t: t * $float)
    #forward
    $y = $convert({1|True|2.0|[1]}, $x) + $convert({$x|None|3}, $x)
    """,
    """
    $rows = [($int, $x), ($int, $op($x))]
    $rows.sort(key={operator.itemgetter(0)|functools.cmp_to_key(lambda t, f: f[0] - t[0])})
    $y = operator.{methodcaller("add", $int, alpha=2)|neg|attrgetter("real")}($rows[0][1])
    """,
)
family(
    "nested-comprehensions",
    0.04,
    "Set, dict and nested comprehensions with conditions, assignment expressions and their own scope.",
    """
    $parts = [$op($x) * i + j for i in range({2|3}) for j in range({i|2|i, 2}) if {i != j|i + j|True}]
    $y = sum($parts, $x)
    """,
    """
    $last = $x
    $parts = {[($last := $op($last) + i) for i in range(2)]
        |[$last for i in (1, 2) if ($last := $x * i).dim() < 9]}
    $y = $last - $parts[0]
    """,
    """
    i = $int
    $table = {i % {2|3}: $op($x) + i for i in range(4)}
    $seen = [i, *$table, *sorted({j // 2 for j in $table})]
    $y = $table[{0|1}]
    """,
    """
    $gain = $int
    $lazy = {1?(|[}$op($x) * $gain + i for i in range($gain + 1){1?)|]}
    $gain = $gain + 2
    $y = sum($lazy)
    """,
    never="",
)
