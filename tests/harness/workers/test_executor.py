"""The wrappers of the executor, and builds."""

import dataclasses
import sys

import pytest
from fake_executor import Bug, program

from torchtrip.harness.workers import turns
from torchtrip.harness.workers.executor import Cached, Fresh, Patched, Paused
from torchtrip.oracles.types.mismatch import Error
from torchtrip.oracles.types.paths import Path
from torchtrip.oracles.types.request import Input, Request
from torchtrip.oracles.types.verdicts import Kind

CASE = Input(program("erf"))


def test_the_paths_of_a_case_share_the_runs_of_their_prefixes(fake):
    fake.bugs, cached = [Bug(("erf",))], Cached(fake)
    assert [cached.blame(CASE, path).blamed for path in ("trace+save", "trace+freeze")] == ["trace"] * 2
    assert [request.path for request in fake.requests] == ["trace+save", "trace", "trace+freeze"]
    assert cached.judge(Input(program("sin")), "trace").verdict == "pass"


def test_a_hang_is_waited_for_once_and_not_on_every_longer_path(fake):
    fake.bugs, cached = [Bug(("erf",), kind=Kind.HANG, error=Error("", "", seconds=1))], Cached(fake)
    cached.blame(CASE, "trace")
    longer = cached.blame(CASE, "trace+freeze")
    assert (longer.path, longer.blamed, longer.kind) == ("trace+freeze", "trace", Kind.HANG)
    assert len(fake.requests) == 1


def test_wrappers_stack_and_a_fresh_run_is_never_served_from_the_cache(fake):
    fake.bugs, cached = [Bug(("erf",), "save")], Cached(Patched(fake))
    cached.judge(CASE, "trace+save")
    Fresh(cached).blame(CASE, "trace+save")
    assert [(r.fresh, r.patched) for r in fake.requests] == [(False, True), (True, True), (False, True)]


def test_two_builds_of_one_release_differ_by_their_sources(fake, tmp_path):
    def fingerprint(name, source):
        (folder := tmp_path / name / "_inductor").mkdir(parents=True)
        (folder / "lowering.py").write_text(source)
        return dataclasses.replace(fake.build, sources={"torch": [str(folder.parent)]}).fingerprint

    assert fingerprint("base", "a + b") == fingerprint("copy", "a + b") != fingerprint("change", "a - b")


def test_a_build_has_its_full_version_and_knows_its_sources(executor):
    torch = pytest.importorskip("torch")
    build = executor.build
    assert (build.environment["torch"], build.python) == (torch.__version__, sys.executable)
    assert torch.__path__[0] in build.sources["torch"] and "+" not in build.versions("trace")["torch"]


def test_a_shared_build_that_hangs_is_waited_for_once_and_blamed_on_no_case(fake):
    fake.bugs, paused, run = [Bug((), kind=Kind.HANG, error=Error("", "", seconds=7))], set(), fake.run

    def pausing(request):
        if request in paused:
            return run(request)
        paused.add(request)
        raise Paused

    fake.run, cached, cases = pausing, Cached(fake), [Input(program(name)) for name in ("sin", "cos", "exp")]
    turns.run(cached, Path("trace"), cases, lambda: False, seconds=7)
    assert [request.seconds for request in fake.requests] == [7]
    assert not any(cached.known(case, "trace") for case in cases)


def test_a_crash_after_a_pause_is_that_of_the_step_that_paused(executor, model):
    body = "if torch.jit.is_tracing():\n    turns.pause()\n    os.abort()\nreturn x"
    case = Input(model(body, top="import os\nfrom torchtrip.oracles.compat import turns"))
    executor.judge(Input(model("return -x", top="import torch._dynamo")), "trace")
    with pytest.raises(Paused):
        executor.run(request := Request(case, Path("trace"), may_pause=True))
    result = executor.run(request).result
    assert (result.kind, result.mismatch.stage) == (Kind.CRASH, "trace")
