"""Without a baseline, coverage and the culprit point to the function at fault."""

from torchtrip.harness.corpus.entry import Entry
from torchtrip.harness.identity.key import Key
from torchtrip.harness.triage.suspecting import leads, ranked, shown
from torchtrip.oracles.types.mismatch import Error, Mismatch, Phase
from torchtrip.oracles.types.signal import Counts
from torchtrip.oracles.types.verdicts import Kind

FUNCTIONS = [
    "pkg/ops.py:aten_elu",
    "pkg/ops.py:aten_gelu",
    "pkg/op_elu.py:Visitor.define",
    "pkg/ops.py:Table.add",
    "pkg/log.py:report",
    "pkg/core.py:Graph.run",
]


def entry(needs, culprit=("compile",), error=None):
    kind = Kind.EXCEPTION if error else Kind.VALUE
    mismatch = Mismatch(kind, "compile", Phase.CALL, error=error)
    return Entry("", "compile", kind, "", Key("compile", culprit, kind, needs=needs), mismatch=mismatch)


def counted(signal, times):
    counts = Counts()
    for _ in range(times):
        counts.add(signal)
    return counts


def test_a_lead_has_the_whole_name_of_a_telling_operator():
    assert leads(entry(("add", "elu")), FUNCTIONS) == {"pkg/ops.py:aten_elu", "pkg/op_elu.py:Visitor.define"}
    culprit = ("compile", "decomposition", "aten.gelu.default")
    assert leads(entry(("add",), culprit), FUNCTIONS) == {"pkg/ops.py:aten_gelu"}


def test_the_function_that_raised_is_a_lead():
    error = Error("KeyError", "3", frame="pkg.core:run")
    assert leads(entry(("add",), error=error), FUNCTIONS) == {"pkg/core.py:Graph.run"}


def test_a_line_that_only_failures_run_comes_first_unless_a_lead_outweighs_it():
    failing, passing = {"rare": 0b11, "named": 1, "common": 1}, {"rare": 0b01, "named": 1, "common": 1}
    arguments = failing, [failing], [passing], counted({"common": 1}, 100)
    assert ranked(*arguments) == [("rare", 0b10), ("named", 1), ("common", 1)]
    assert ranked(*arguments, {"named"})[0] == ("named", 1)


def test_a_rare_line_of_a_common_function_comes_before_a_less_rare_function():
    counts = counted({"pass": 0b01, "lowering": 1}, 5)
    for _ in range(200):
        counts.add({"pass": 0b01})
    assert (counts.of("pass", 0b01), counts.of("pass", 0b10), counts.of("lowering", 1)) == (205, 0, 5)
    failing = {"pass": 0b11, "lowering": 1}
    assert ranked(failing, [failing], [], counts)[0] == ("pass", 0b10)


def test_leads_leave_one_place_to_another_function():
    ranking = [(name, 1) for name in "abcde"]
    chosen = ["".join(name for name, _ in shown(ranking, leads)) for leads in ("abc", "abcde", "")]
    assert chosen == ["abd", "abc", "abc"]
