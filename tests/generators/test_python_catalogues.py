import heapq
import itertools

import pytest
import torch

from torchtrip.generators.base.chooser import SeededChooser
from torchtrip.generators.base.journal import Reject
from torchtrip.generators.base.options import GeneratorOptions
from torchtrip.generators.catalogue import expression_forms
from torchtrip.generators.generate import generate
from torchtrip.generators.mined import (
    python_calls,
    python_case,
    python_functions,
    python_search,
    python_trial,
)
from torchtrip.generators.mined.register import CATALOGUES
from torchtrip.oracles.compat import reimplemented
from torchtrip.oracles.run.judge import judge_source
from torchtrip.oracles.types.verdicts import Verdict

PATH = "compile:backend=eager"


def functions():
    return {each.name: each for group in python_functions.groups() for each in group}


def case_of(name):
    options = GeneratorOptions(paths=(PATH,), enable=("python-calls",))
    group = next(group for group in python_functions.groups() if functions()[name] in group)
    return CATALOGUES["python-calls"].write(group, 0, SeededChooser(0, 0), options).source


@pytest.mark.parametrize("name", ["python-calls", "python-expressions"])
def test_only_the_cheapest_backend_gets_them(name):
    paths = PATH, f"{PATH}:fullgraph=true", "compile", "export"
    assert [path for path in paths if CATALOGUES[name].items(GeneratorOptions(paths=(path,)))] == [PATH]


def test_nothing_that_changes_the_process_is_called():
    found = functions()
    assert {"sorted", "itertools.islice", "deque.rotate", "Tensor.stride", "math.radians"} <= found.keys()
    unsafe = {"eval", "exec", "open", "print", "sys.set_int_max_str_digits", "torch.set_default_device"}
    # This one kills the process for an index out of range.
    assert "torch.overrides._get_function_stack_at" not in found
    assert not found.keys() & {*unsafe, "torch.use_deterministic_algorithms", "torch.compile"}


def test_keywords_are_found_without_a_signature():
    assert {"key", "default"} <= {*functions()["max"].keywords}
    assert all(f"{keyword}=" in case_of("sorted") for keyword in ("key", "reverse"))


def test_a_call_that_depends_on_the_order_of_a_set_is_left_out():
    def reasons(name):
        search = python_search.Search(functions()[name], SeededChooser(0, 0), has_symbols=False)
        return python_calls.reasons(search, *search.run(python_trial.Call(search.function, {0: "{3, 1, 2}"})))

    assert reasons("sorted")
    for name in "list", "set.pop":
        with pytest.raises(Reject):
            reasons(name)


def test_math_gets_no_bytes_to_multiply_by():
    search = python_search.Search(functions()["math.prod"], SeededChooser(0, 0), has_symbols=False)
    assert "list" in search.kinds.items and not {"bytes", "bytearray"} & {*search.kinds.items}


def test_a_mistake_in_a_polyfill_is_found(monkeypatch):
    def compress(data, selectors, /):
        selectors = iter(selectors)
        return iter([datum for datum in data if next(selectors, None) is not None])

    source = case_of("itertools.compress")
    assert judge_source(source, PATH).verdict is Verdict.PASS
    monkeypatch.setattr(reimplemented.polyfills()[itertools.compress], "__code__", compress.__code__)
    assert judge_source(source, PATH).verdict is Verdict.FINDING


def test_a_new_polyfill_is_called(monkeypatch):
    monkeypatch.setattr(
        reimplemented, "polyfills", lambda: {heapq.nsmallest: lambda n, iterable, key=None: []}
    )
    monkeypatch.setattr(python_functions, "groups", python_functions.groups.__wrapped__)
    (group, *_), options = python_functions.groups(), GeneratorOptions(paths=(PATH,))
    source = CATALOGUES["python-calls"].write(group, 0, SeededChooser(0, 0), options).source
    assert source.count("r = heapq.nsmallest(") > 5 and "key=" in source


@pytest.mark.parametrize("name", ["python-calls", "python-expressions"])
def test_cases_repeat_and_their_steps_have_values(name):
    options = GeneratorOptions(paths=(PATH,), enable=(name,))
    results = []
    for index in range(4):
        source, names = generate(0, index, options).source, {"__name__": "case"}
        assert source == generate(0, index, options).source
        exec(source, names)
        results += names["Model"]()(*names["get_calls"]()[0][0])[1:]
    firsts = [each[0] if type(each) is tuple and each else each for each in results]
    errors = [each for each in firsts if isinstance(each, str) and each.endswith("Error")]
    assert len(errors) < len(results) / 4 and not {"NameError", "TypeError"} & {*errors}


@pytest.mark.parametrize(
    "text", ["a.b", "f'{a.b}'", "a ** b ** c", "a << b * c", "a * 999", "(yield a)", "await a"]
)
def test_an_unsafe_expression_is_not_admitted(text):
    assert expression_forms.form(text) is None


def test_an_admitted_expression_keeps_none_of_its_names():
    assert expression_forms.form("[exec(a) for a in b]") == "[HOLE(HOLE) for i in HOLE]"


def test_equal_values_of_other_types_are_told_apart():
    values = 1, 1.0, True, [1], (1,), torch.tensor(1)
    assert len({*map(python_case.described, values)}) == len(values)
