"""The speed patches change no verdict, and never reach the workers that confirm a failure."""

import itertools
import os
from pathlib import Path

import pytest

from torchtrip.harness.campaign import batches
from torchtrip.harness.workers import scratch, worker_executor
from torchtrip.harness.workers.executor import Cached, Covered, Fresh, Patched
from torchtrip.harness.workers.process import cpu_seconds
from torchtrip.oracles.types import paths
from torchtrip.oracles.types.request import Input
from torchtrip.oracles.types.verdicts import Kind, Verdict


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
def test_cases_that_share_the_compiler_keep_their_own_settings_graphs_and_faults(executor, model):
    def planted(fault, body, inputs="torch.randn(4)", top=""):
        setting = {"torch._inductor.config.cpp.inject_relu_bug_TESTING_ONLY": fault}
        return Input(model(body, inputs, top=f"COMPILER_SETTINGS = {setting}\n{top}"))

    # In each, the fault is compiled only after the case has paused once.
    second_graph = "x = x.sin()\ntorch._dynamo.graph_break()\nreturn x.relu()"
    calls = "def get_calls():\n    return [((torch.randn(size),), {}) for size in (3, 5)]"
    function = """class Exp(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x.exp())
    backward = staticmethod(lambda ctx, grad: grad.relu())"""
    faulty = [
        planted("accuracy", "return x.relu() if len(x) > 3 else x.cos()", top=calls),
        planted("accuracy", "return Exp.apply(x)", "torch.randn(4, requires_grad=True)", function),
        planted("compile_error", second_graph),
    ]
    healthy = [Input(model(second_graph)), Input(model("return x.relu() + torch.rand(3)"))]
    cached = Cached(covered := Covered(Patched(executor), ["compile"], []))
    executor.interpreter.warm_up("compile")
    batches.clear(cached, paths.Path("compile"), [*faulty, *healthy], covered.note, lambda: False)
    assert [cached.known(case, "compile").result.verdict for case in healthy] == [Verdict.PASS] * 2
    assert not any(cached.known(case, "compile") for case in faulty)
    assert any(count and "sin" in name for *_, reached in covered.reached for name, count in reached.items())
    kinds = [cached.judge(case, "compile").kind for case in faulty]
    assert kinds == [Kind.VALUE, Kind.GRADIENT, Kind.EXCEPTION]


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


def test_a_worker_that_has_grown_or_been_idle_is_replaced(executor, model, monkeypatch):
    def finds_leak(worker, leaves=0):
        top = f"import sys\nseen = hasattr(sys, 'leak')\nsys.leak = torch.ones({leaves})\nassert not seen"
        return (
            worker.judge(Input(model(f"return x + {next(serial)}", top=top)), "trace").verdict
            is Verdict.INVALID
        )

    serial = itertools.count()
    monkeypatch.setattr(worker_executor, "_MOST_GROWTH_GIGABYTES", 0.05)
    assert not finds_leak(Fresh(executor)) and finds_leak(executor, 25_000_000)
    assert not finds_leak(executor) and finds_leak(executor)
    monkeypatch.setattr(worker_executor, "_IDLE_SECONDS", 0)
    finds_leak(Patched(executor))
    assert not finds_leak(executor)
