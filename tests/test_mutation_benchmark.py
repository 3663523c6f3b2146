import contextlib
import functools
from pathlib import Path

import pytest
from fake_executor import Bug, FakeExecutor, program


@pytest.fixture
def mutation(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    import mutation

    return mutation


def mutant(mutation, name, path="trace", function="Layer.scale"):
    return mutation.Mutant(name, path, "toy.py", function, "2", "3", "x", "torch.ones(1)")


def test_each_set_has_fifteen_mutants_in_functions_of_their_own(mutation):
    sets = [mutation.mutate.load(name) for name in mutation.mutate.SETS]
    assert [len(mutants) for mutants in sets] == [15, 15, 15]
    assert len({(m.file, m.function) for mutants in sets for m in mutants}) == 45


def test_a_mutant_changes_its_function_in_the_copy_only(mutation, tmp_path):
    source = "SIZE = 2\nclass Layer:\n    def scale(self, x):\n        return x * 2 + 2\n"
    file = "lib/python3.11/site-packages/toy.py"
    original, copy = tmp_path / "original", tmp_path / "copy"
    (original / file).parent.mkdir(parents=True)
    (original / file).write_text(source)
    with pytest.raises(SystemExit, match="does not fit"):
        mutation.mutate.make_copy(original, copy, [mutant(mutation, "gone", function="Layer.shift")])
    mutation.mutate.make_copy(original, copy)
    with mutation.mutate.applied(copy, [mutant(mutation, "three")]):
        assert (copy / file).read_text() == source.replace("x * 2", "x * 3")
        assert (original / file).read_text() == source
    assert (copy / file).read_text() == source


def test_a_mutant_is_found_by_an_entry_that_fails_with_it_alone_and_passes_without_it(mutation, capsys):
    real = Bug(("erf",))
    bugs = {
        "plain": Bug(("sin",)),
        "in_the_same_entry": Bug(("sin", "abs")),
        "on_another_path": Bug(("cos",), "script"),
        "behind_a_real_bug": Bug(("tanh",)),
        "only_waiting": Bug(("exp",)),
    }

    def start(mutants):
        executor = FakeExecutor()
        executor.bugs = [real, *(bugs[m.name] for m in mutants)]
        return contextlib.nullcontext(executor)

    new = [
        mutation.Case("both", "trace", program("sin", "abs")),
        mutation.Case("scripted", "script", program("cos")),
        mutation.Case("real", "trace", program("tanh", "erf")),
    ]
    waiting = [mutation.Case("unreduced", "trace", program("exp"))]
    mutants = list(map(functools.partial(mutant, mutation), bugs))
    found = mutation.count(start, mutants, new, waiting, jobs=1)
    entries = {name: case.id for name, case in found.items()}
    assert entries == {"plain": "both", "in_the_same_entry": "both", "on_another_path": "scripted"}
    mutation.explain_waiting(start, mutants[3:], waiting, jobs=1)
    printed = capsys.readouterr().out
    assert "found 3 of 5" in printed
    assert "1 fail too" in printed
    assert "1 of the 2 missed mutants" in printed


def test_a_harmless_change_alters_the_function_and_not_its_result(mutation):
    source = 'class Layer:\n    def scale(x):\n        """Doubles."""\n        return x * 2\n'
    edited, names = mutation.mutate.Harmless(**vars(mutant(mutation, "same"))).edit(source), {}
    exec(edited, names)
    scale = names["Layer"].scale
    assert (scale(4), scale.__doc__, len(scale.__code__.co_varnames)) == (8, "Doubles.", 2)
