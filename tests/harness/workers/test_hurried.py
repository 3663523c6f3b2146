"""The savings change no verdict, and never reach the workers that confirm a failure."""

import os
from collections import Counter
from pathlib import Path

import pytest

from torchtrip.generators.base.options import GeneratorOptions
from torchtrip.generators.generate import generate, validate
from torchtrip.harness.campaign import batches
from torchtrip.harness.case_file import CaseFile
from torchtrip.harness.workers import scratch
from torchtrip.harness.workers.hurried import HurriedRunner
from torchtrip.harness.workers.process import cpu_seconds
from torchtrip.oracles.types.verdicts import Verdict


@pytest.fixture
def hurried(runner):
    made = HurriedRunner(runner)
    yield made
    for path in ("export", "compile"):
        made.refresh(path)


def test_only_the_hurried_worker_is_patched(runner, hurried, model):
    patched = "hasattr(torch._export.utils._materialize_cpp_cia_ops, 'cache_info')"
    if not runner.run(
        CaseFile(model("return x", top="torch._export.utils._materialize_cpp_cia_ops")), "export"
    ).compared:
        pytest.skip("this torch has no such table")
    case = CaseFile(model("return x + 1", top=f"assert {patched}"))
    hurried.warm_up("export+decompose")
    assert hurried.run(case, "export+decompose").verdict is Verdict.PASS
    runner.refresh("export")
    assert runner.run(case, "export+decompose").verdict is Verdict.INVALID


@pytest.mark.parametrize("name", ["bugs/export_inplace_loses_strides", "clean/conv_bn_linear"])
def test_the_savings_give_the_same_result(runner, hurried, cases, name):
    case = CaseFile((cases / f"{name}.py").read_text())
    assert hurried.run(case, "export+decompose") == runner.run(case, "export+decompose")


@pytest.mark.slow
def test_a_batch_on_inductor_clears_all_but_the_case_with_a_bug(runner, hurried, cases, model):
    bug = CaseFile((cases / "maintained/compile_byte_minimum_is_zero.py").read_text())
    if runner.label != "2.9.0":
        pytest.skip("this is a bug of 2.9")
    several_kernels = model("return (x.exp() @ x).softmax(-1) @ x + 1", "torch.randn(4, 4)")
    files = [CaseFile(several_kernels), bug, CaseFile(model("return x.sin()"))]
    known, reached = [{}, {}, {}], Counter()
    hurried.warm_up("compile")
    with hurried.reaching({"compile": reached}):
        batches.clear(hurried, "compile", files, known, lambda: False)
    assert ["compile" in results for results in known] == [True, False, True]
    assert any(count and "sin" in name for name, count in reached.items())
    assert hurried.run(bug, "compile").verdict is Verdict.FINDING


def test_a_child_process_counts_as_the_workers_time(runner, model):
    busy = "import time\\nwhile time.process_time() < 1.5: pass"
    top = f"import subprocess, sys\nsubprocess.run([sys.executable, '-c', '{busy}'])"
    before = cpu_seconds()
    runner.run(CaseFile(model("return x", top=top)), "trace")
    # The child runs until it has used this much, however slow the machine is.
    assert cpu_seconds() - before > 1.4


def test_the_cache_keeps_its_newest_files(tmp_path):
    (folder := tmp_path / scratch.INDUCTOR / "ab").mkdir(parents=True)
    for age in range(4):
        (folder / f"{age}.so").write_bytes(bytes(100))
        os.utime(folder / f"{age}.so", (1000 - age, 1000 - age))
    scratch.trim_cache(str(tmp_path), most_bytes=250)
    assert sorted(file.name for file in folder.iterdir()) == ["0.so", "1.so"]


def test_headers_are_kept_up_to_a_size_unless_a_kill_has_cut_them_short(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHTRIP_CACHE", str(tmp_path))
    folder = Path(scratch.headers())
    for age, (name, start) in enumerate(
        {"whole": "gpch", "cut": "gpcW", "older": "gpch", "oldest": "gpch"}.items()
    ):
        (folder / f"{name}.h").touch()
        (file := folder / f"{name}.h.gch").write_text(start)
        os.utime(file, (1000 - age, 1000 - age))
    scratch.headers(most_bytes=12)
    assert {file.name for file in folder.glob("*.gch")} == {"whole.h.gch", "older.h.gch"}
    assert len(list(folder.glob("*.h"))) == 4


def test_most_programs_of_a_batchs_turn_can_share_one_conversion(runner):
    options, _ = batches.next_cases(GeneratorOptions(("compile",)), 8, turn=0)
    validate(options)
    cases = [CaseFile(generate(0, index, options).source) for index in range(30)]
    assert max(map(len, HurriedRunner(runner).groups(cases, "compile:backend=eager"))) >= 24
