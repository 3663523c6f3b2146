"""The speed patches change no verdict, and never reach the workers that confirm a failure."""

import os
from collections import Counter
from pathlib import Path

import pytest

from torchtrip.generators.base.options import GeneratorOptions
from torchtrip.generators.generate import generate, validate
from torchtrip.harness.campaign import batches
from torchtrip.harness.workers import scratch
from torchtrip.harness.workers.executor import Cached, Fresh, Patched
from torchtrip.harness.workers.process import cpu_seconds
from torchtrip.oracles.types import paths
from torchtrip.oracles.types.request import Input
from torchtrip.oracles.types.verdicts import Verdict


@pytest.mark.slow
def test_only_the_patched_worker_has_the_patches(executor, model):
    table = "torch._export.utils._materialize_cpp_cia_ops"
    if not executor.judge(Input(model("return x", top=table)), "export").compared:
        pytest.skip("this torch has no such table")
    case = Input(model("return x + 1", top=f"assert hasattr({table}, 'cache_info')"))
    executor.interpreter.warm_up("export+decompose")
    assert Patched(executor).judge(case, "export+decompose").verdict is Verdict.PASS
    assert Fresh(executor).judge(case, "export+decompose").verdict is Verdict.INVALID


@pytest.mark.slow
@pytest.mark.parametrize("name", ["bugs/export_inplace_loses_strides", "clean/conv_bn_linear"])
def test_the_patches_give_the_same_result(executor, cases, name):
    case = Input((cases / f"{name}.py").read_text())
    assert Patched(executor).judge(case, "export+decompose") == executor.judge(case, "export+decompose")


@pytest.mark.slow
def test_a_batch_on_inductor_clears_all_but_the_case_with_a_bug(executor, cases, model):
    bug = Input((cases / "maintained/compile_byte_minimum_is_zero.py").read_text())
    if str(executor.build.release) != "2.9.0":
        pytest.skip("this is a bug of 2.9")
    several_kernels = model("return (x.exp() @ x).softmax(-1) @ x + 1", "torch.randn(4, 4)")
    files = [Input(several_kernels), bug, Input(model("return x.sin()"))]
    cached, reached = Cached(Patched(executor)), Counter()
    executor.interpreter.warm_up("compile")
    (failed,) = batches.clear(cached, paths.Path("compile"), files, reached, lambda: False)
    assert failed.suspects == [bug]
    assert [bool(cached.known(file, "compile")) for file in files] == [True, False, True]
    assert any(count and "sin" in name for name, count in reached.items())
    assert cached.judge(bug, "compile").verdict is Verdict.FINDING


@pytest.mark.slow
def test_lightly_linked_kernels_find_torchs_functions_and_raise_its_errors(executor, model):
    executor.interpreter.warm_up("compile")
    calls = "def get_calls():\n    return [((torch.randn(33), torch.tensor([i])), {}) for i in (1, 99)]"
    layer = (
        "class Model(torch.nn.Module):\n    def forward(self, x, i):\n        return x.erf().softmax(0)[i]"
    )
    source = f"import torch\n{layer}\n{calls}\n"
    patched, stock = (each.judge(Input(source), "compile") for each in (Patched(executor), Fresh(executor)))
    assert patched.verdict is stock.verdict is Verdict.PASS


def test_a_child_process_counts_as_the_workers_time(executor, model):
    busy = "import time\\nwhile time.process_time() < 1.5: pass"
    top = f"import subprocess, sys\nsubprocess.run([sys.executable, '-c', '{busy}'])"
    before = cpu_seconds()
    executor.judge(Input(model("return x", top=top)), "trace")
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


@pytest.mark.slow
def test_most_programs_of_a_batchs_turn_can_share_one_conversion(executor):
    options, _ = batches.next_cases(GeneratorOptions(("compile",)), 8, turn=0)
    validate(options)
    cases = [Input(generate(0, index, options).source) for index in range(30)]
    groups = executor.ask(
        "group_batches", cases[0], "compile:backend=eager", sources=[c.source for c in cases]
    )
    assert max(map(len, groups)) >= 24
