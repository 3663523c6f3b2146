"""What `show` and `corpus shortlist` give to the person who files."""

import dataclasses
import re
from pathlib import Path

import pytest

from torchtrip.harness.corpus.entry import Status
from torchtrip.harness.reports import overview, shortlist
from torchtrip.harness.reports.issue import issue_text
from torchtrip.harness.reports.run import ranked
from torchtrip.harness.reports.text import prose
from torchtrip.harness.triage.explaining import Explanation, explain
from torchtrip.harness.triage.failure import Failure
from torchtrip.oracles.types import words
from torchtrip.oracles.types.mismatch import Audit, Elements, Error, Mismatch, Phase
from torchtrip.oracles.types.request import Input
from torchtrip.oracles.types.verdicts import Kind, Rank

WRONG = Mismatch(Kind.VALUE, "export+export", Phase.CALL, 0, ("output",))
RAISED = Mismatch(Kind.EXCEPTION, "trace", Phase.CALL, 0, error=Error("RuntimeError", "mat1"))
NEW, OLD = ({"torch": "2.16.0", "onnxruntime": "1.32.0"},), ({"torch": "2.9.0"},)


@pytest.mark.parametrize(
    ("culprit", "project", "phrase"),
    [
        (("compile", "inductor", "lowering", "amin"), "pytorch/pytorch", "topic: fuzzer"),
        (("onnx", "translation", "aten.pow"), "microsoft/onnxscript", "(translation, `aten.pow`)"),
        (("onnx", "onnxruntime optimizer"), "microsoft/onnxruntime", "Commit ID\n\n1.32.0"),
        (("xnnpack",), "pytorch/executorch", "collect_env"),
        (("quantize",), "pytorch/ao", "### To reproduce"),
        (("xla",), "pytorch/xla", "### Environment"),
    ],
)
def test_the_text_is_for_the_project_at_fault(entry, culprit, project, phrase):
    made = entry(fails_on=NEW, passes_on=OLD)
    text = issue_text(dataclasses.replace(made, key=dataclasses.replace(made.key, culprit=culprit)), "x = 1")
    assert re.findall(r"github\.com/(\S+)/issues", text) == [project] and phrase in text
    assert "Fails on `torch 2.16.0" in text and "Passes on `torch 2.9.0`" in text


@pytest.mark.parametrize(
    ("eager", "converted", "exact", "blames_eager"),
    [("1", "2", 1.0, False), ("1", "2", 1.99, True), ("nan", "2", 2.0, True), ("1", "nan", 2.0, False)],
)
def test_float64_says_which_side_is_wrong(entry, eager, converted, exact, blames_eager):
    worst = Elements(1, 1, (0,), eager, converted, None, None)
    made = entry(mismatch=Mismatch(Kind.VALUE, "script", Phase.CALL, 0, ("output",), elements=worst))
    assert ("it is eager that is wrong" in issue_text(made, "", Explanation(exact=exact))) == blames_eager


def test_the_baseline_is_the_worst_element_in_float64(executor, model):
    body = "return x / 3 + (x > 1) * float(torch.jit.is_tracing())"
    failure = Failure.of(executor, Input(model(body, "torch.tensor([1.0, 2.0])")), "trace+save")
    assert explain(executor, failure).exact == 2 / 3


def test_rows_that_look_the_same_are_left_out(entry):
    worst = Elements(1, 9, (8,), "1", "2", 1.0, 1.0)
    mismatch = Mismatch(Kind.VALUE, "script", Phase.CALL, 0, ("output",), elements=worst)
    for actual, is_shown in (("[0, ...]", False), ("[3, ...]", True)):
        text = issue_text(entry(mismatch=mismatch, expected="[0, ...]", actual=actual, detail="at [8]"), "")
        assert "at [8]" in text and ("converted: " in text) is is_shown


def test_a_stage_that_works_is_not_called_after_another_of_its_name(executor, entry, model):
    failure = Failure(
        Input(model("return x + 1")), words.finding("export+save+export", WRONG, Rank.WRONG_RESULT)
    )
    text = issue_text(entry(path="export+save+export"), "", explain(executor, failure))
    assert "It works with `torch.export` and `torch.export.save` and load." in text


@pytest.mark.slow
def test_the_ablation_has_each_backend(executor, model):
    case = Input(model("return x + torch.compiler.is_compiling()"))
    failure = Failure.of(executor, case, "compile:backend=aot_eager")
    ablation = explain(executor, failure).ablation
    backends = ["eager", "aot_eager", "aot_eager_decomp_partition", "inductor"]
    assert [(path, result.kind) for path, result in ablation] == [
        (f"compile:backend={backend}", "value") for backend in backends
    ]


def test_the_shortlist_has_one_of_each_bug_that_is_worth_filing(entry):
    link = "https://github.com/microsoft/onnxscript/issues/7"
    entries = [
        entry("a", "onnx | value | needs pow", fails_on=NEW, title="a | b"),
        entry("reported", "onnx | value | needs erf", fails_on=NEW, upstream=link),
        entry("reported-again", "onnx | value | needs erf, data:int64", fails_on=NEW),
        entry("regressed", "export | crash | SIGFPE", fails_on=NEW, passes_on=OLD, rank=Rank.CRASH),
        entry("a-again", "onnx | value | needs pow, data:int64", fails_on=NEW),
        entry("b", "onnx | value | needs sort", fails_on=NEW),
        entry("alias", "export | aliasing | needs dropout", fails_on=NEW),
        entry("c", "executorch | value | needs gelu", fails_on=NEW),
        entry("loud", "decompose | crash | SIGSEGV", fails_on=NEW, rank=Rank.CRASH),
        entry("old", "onnx | value | needs cumsum", fails_on=OLD),
        entry("frozen", "script | value | needs cumsum", fails_on=NEW),
        entry("flaky", "onnx | value | needs topk", fails_on=NEW, reproduction_rate=0.4),
    ]
    assert [found.id for found in shortlist.chosen(entries, 20)] == [
        "regressed",
        "a",
        "c",
        "b",
        "alias",
        "loud",
    ]
    page = shortlist.page(entries, 2, lambda found: f"my corpus/{found.id}")
    assert "| [a `\\|` b](my%20corpus/a) | pytorch/pytorch |  |" in page
    assert "(my%20corpus/regressed) | pytorch/pytorch | 2.9.0 |" in page


@pytest.mark.parametrize(
    ("fails_on", "passes_on", "is_one"), [(NEW, OLD, True), (OLD, NEW, False), (NEW, (), False)]
)
def test_a_bug_that_an_older_release_lacks_is_called_a_regression(entry, fails_on, passes_on, is_one):
    text = issue_text(entry(fails_on=fails_on, passes_on=passes_on), "x = 1")
    assert ("regression:** the same script passes on torch 2.9.0" in text) == is_one


@pytest.mark.parametrize(
    ("title", "shown"),
    [
        ("Inductor (dynamic=true): `x * 2` of int8 hangs", "Inductor (dynamic=true): `x * 2` of int8 hangs"),
        ("torch.export(strict=True): a (_b, c_) d", "`torch.export(strict=True)`: a (`_b`, `c_`) d"),
        ("<b>@me</b> #1 [a](b) www.a.b *", "`<b>@me</b>` `#1` `[a](b)` `www.a.b` `*`"),
        ('fails with "no such dim"', 'fails with "no such dim"'),
        ("a` <b> `c`d", "`` a` `` `<b>` `` `c`d ``"),
    ],
)
def test_a_title_is_prose_in_which_nothing_is_markup(title, shown):
    assert prose(title) == shown


def test_a_write_is_the_first_operation_that_diverges_and_the_return_is_none(executor, model):
    body = "if torch.jit.is_tracing():\n    x += 1\nreturn x"
    failure = Failure.of(executor, Input(model(body)), "trace")
    assert explain(executor, failure).first_divergence == body.removesuffix("\nreturn x")


def test_the_shipped_page_is_what_the_command_makes(torchtrip):
    root = Path(__file__).parents[3]
    Path("corpus").symlink_to(root / "corpus")
    assert torchtrip("corpus", "shortlist", "--out", "docs/bugs.md").status == 0
    assert Path("docs/bugs.md").read_text() == (root / "docs/bugs.md").read_text()


def test_a_report_goes_by_priority_and_leaves_nothing_out():
    def finding(name, priority, rank="wrong-result"):
        return {
            "id": name,
            "priority": priority,
            "rank": rank,
            "status": "new",
            "similar": [],
            "culprit": [],
            "suspects": [],
            "same_cause_as": None,
            "fails_run": True,
        }

    wanted = [finding("c", 1), finding("b", 5), finding("a", 13, "exception"), finding("d", 15, "crash")]
    assert ranked(wanted[::-1]) == wanted
    assert [group.findings for group in overview.groups(wanted)] == [[found] for found in wanted]


def test_the_environment_has_the_machine_and_the_packages_of_the_path(entry):
    here = {"torch": "2.9.0+cpu", "cpu": "AVX2", "onnxruntime": "1.3", "torch_xla": "2.9.0"}
    text = issue_text(entry(fails_on=NEW), "x = 1\n", environment=here)
    assert "is from `torch 2.9.0+cpu, cpu AVX2, onnxruntime 1.3`" in text


def test_an_exception_has_the_traceback_of_its_script(executor, entry):
    script = "import torch\ntorch.nn.Linear(2, 2)(torch.ones(3))\n"
    _, log = executor.ask("script_output", Input(script), "trace")
    text = issue_text(entry(mismatch=RAISED), script, Explanation(traceback=log))
    assert 'File "torch/nn/modules/linear.py"' in text and "RuntimeError: mat1" in text
    assert "runpy" not in text and "services.py" not in text


def test_a_traceback_follows_the_errors_that_were_logged(executor):
    logged = b"loading\nWarning: no error: here\nkernel.cpp:7 Check failed (dense)\n"
    script = f"import os\nos.write(2, {logged})\nraise RuntimeError('0x12')\n"
    _, log = executor.ask("script_output", Input(script), "trace")
    assert log.startswith("kernel.cpp:7 Check failed (dense)\nTraceback") and log.endswith("0x12")


def test_a_wrong_result_is_shown_as_its_script_prints_it(executor, entry):
    script = "print('converting')\nprint('eager:', 1)\nprint('trace:', 2)\nassert 1 == 2, 'not close'\n"
    printed, traceback = executor.ask("script_output", Input(script), "trace")
    text = issue_text(entry(mismatch=WRONG), script, Explanation(printed=printed, traceback=traceback))
    assert "```text\neager: 1\ntrace: 2\nAssertionError: not close\n```" in text and "converted:" not in text


@pytest.mark.parametrize(
    ("fields", "advice"),
    [({"upstream": "report 1"}, "add to that thread"), ({"status": Status.FIXED}, "nothing to file")],
)
def test_it_says_first_when_no_new_issue_is_due(entry, fields, advice):
    assert advice in issue_text(entry(**fields), "").partition("\n# ")[0]
    assert advice not in issue_text(entry(), "")


@pytest.mark.parametrize("printed", [f"eager: {[*range(20000)]}\ntrace: 1", "eager: 1\ntrace: 1"], ids=len)
def test_output_that_is_too_long_or_shows_nothing_gives_way_to_the_record(entry, printed):
    explanation = Explanation(printed=printed, traceback="Traceback\nAssertionError: ")
    text = issue_text(entry(mismatch=WRONG, expected="on record"), "x = 1", explanation)
    assert "It prints" not in text and "on record" in text and "x = 1" in text


def test_a_persons_own_script_is_not_run_for_its_output(executor, model):
    source = model("return x + torch.jit.is_tracing() * 1.0")
    source += "if __name__ == '__main__':\n    print('eager: private')\n    assert False, 'private'\n"
    explanation = explain(executor, Failure.of(executor, Input(source), "trace"))
    assert "private" not in repr((explanation.printed, explanation.traceback))


def test_an_audit_says_what_it_found(entry):
    audit = Audit("an output has other strides", "expected strides [1]")
    text = issue_text(entry(mismatch=dataclasses.replace(WRONG, audit=audit)), "")
    assert "an output has other strides in the code below" in text and "than in eager" not in text
