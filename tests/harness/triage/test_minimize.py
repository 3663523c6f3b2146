import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from torchtrip.harness import reducer
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.triage.failure import Failure
from torchtrip.harness.triage.minimizing import Minimizer
from torchtrip.harness.triage.reproducing import reproducer
from torchtrip.oracles.types import paths
from torchtrip.oracles.types.request import Input, Request

BURIED = """
a = x.sin() + 1
b = torch.stack([a, a]).sum(0)
n = 2 ** x.size(0)
return b.relu(), n
"""


def test_it_writes_a_small_file_beside_the_input_that_fails_under_plain_python(torchtrip, model):
    source = model(BURIED)
    Path("m.py").write_text(source)
    Path("m.min.py").write_text("earlier work")
    ran = torchtrip("minimize", "m.py", "--path", "script+freeze+save", "--json", "out.json")
    assert ran.status == 0 and ran.json()["results"][0]["blamed"] == "script"
    assert (Path("m.py").read_text(), Path("m.min.py").read_text()) == (source, "earlier work")
    result = Path("m.min2.py").read_text()
    assert "**" in result and "sin" not in result and "torchtrip" not in result
    plain = subprocess.run([sys.executable, "m.min2.py"], capture_output=True, text=True)
    assert plain.returncode == 1 and "eager:" in plain.stdout and "script:" in plain.stdout


@pytest.mark.slow
def test_a_gross_error_is_not_shrunk_to_a_slight_one(executor, model):
    if reason := executor.why_unavailable("export+onnx"):
        pytest.skip(reason)
    source = model("return torch.nn.functional.logsigmoid(x)", "torch.tensor([-9.0, -30.0])")
    minimizer = Minimizer(executor)
    reduced = minimizer.reduce(Failure.of(executor, Input(source), "export+onnx"))
    assert "torch.tensor([-30.0])" in reduced.case.source


def test_a_file_with_no_finding_is_bad_input(torchtrip, cases):
    ran = torchtrip("minimize", cases / "clean/conv_bn_linear.py", "--path", "script", "-o", "out.py")
    assert ran.refused("no finding on script") and not Path("out.py").exists()


def test_it_keeps_the_first_failure_when_the_file_has_two(torchtrip, model):
    Path("m.py").write_text(model("n = 2 ** x.size(0)\nreturn n, str(float(x.dim()))"))
    before = torchtrip("check", "m.py", "--paths", "script", "--json", "out.json").json()["results"][0]
    after = torchtrip("minimize", "m.py", "--path", "script", "--json", "out.json").json()["results"][0]
    assert before["signature"] == after["signature"] and "str(" not in Path("m.min.py").read_text()


def test_the_users_own_test_decides(torchtrip, model):
    Path("it's.py").write_text(model(BURIED) + "\n\nif __name__ == '__main__':\n    print('mine')\n")
    assert torchtrip("minimize", "it's.py", "--test", "grep -q stack", "-o", "out.py").status == 0
    result = Path("out.py").read_text()
    assert "stack" in result and "relu" not in result and "print('mine')" in result
    assert torchtrip("minimize", "it's.py", "--test", "grep -q absent {}").refused("must exit 0", "exits 1")


@pytest.mark.slow
def test_ctrl_c_leaves_the_best_result_so_far(start, tmp_path, model):
    (tmp_path / "m.py").write_text(model(BURIED))
    output = tmp_path / "m.min.py"
    # Once the power is gone from the result, every candidate stalls.
    stall = "grep -q stack {} && (! test -e m.min.py || grep -q '[*][*]' m.min.py || sleep 99)"
    process = start("minimize", "m.py", "--test", stall, "--jobs", 1)
    while process.poll() is None and not (output.exists() and "**" not in output.read_text()):
        time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    assert "stopped early" in process.communicate(timeout=60)[0]
    assert process.returncode == 0 and "stack" in output.read_text()


@pytest.mark.slow
def test_a_hang_is_reduced(torchtrip, model):
    body = "y = x.sin()\nwhile torch.jit.is_tracing():\n    pass\nreturn y.cos()"
    Path("m.py").write_text(model(body))
    ran = torchtrip("minimize", "m.py", "--path", "trace", "--timeout", 2, "--json", "out.json")
    assert ran.json()["results"][0]["kind"] == "hang"
    assert "sin" not in Path("m.min.py").read_text()


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("freeze_linear_bn_equal_sizes", "script+freeze"),
        ("freeze_fork_on_interface", "script+freeze"),
        ("saveload_big_float_literal", "trace+save"),
        ("saveload_non_ascii_buffer", "script+save"),
        ("script_grad_input_changes_dtype", "script"),
        ("script_int_mod_zero_sigfpe", "script"),
        ("script_int_power_is_float", "script"),
        ("script_rotating_inplace_loop", "script"),
        ("trace_bool_scalar_operand", "trace"),
        ("trace_buffer_rebind_lost", "trace"),
        pytest.param("mobile_conv2d_valid_padding", "script+mobile", marks=pytest.mark.slow),
        pytest.param("xla_cumsum_bool", "xla", marks=pytest.mark.slow),
        pytest.param("export_inplace_loses_strides", "export+decompose", marks=pytest.mark.slow),
        pytest.param("onnx_floor_divide_off_by_one", "export+onnx", marks=pytest.mark.slow),
    ],
)
def test_each_kind_of_bug_gets_a_reproducer_that_needs_only_torch(executor, cases, name, path):
    if reason := executor.why_unavailable(path):
        pytest.skip(reason)
    source = reproducer(executor, Failure.of(executor, Input((cases / f"bugs/{name}.py").read_text()), path))
    assert "torchtrip" not in source


@pytest.mark.slow
def test_a_reproducer_is_tried_without_the_graphs_that_earlier_runs_cached(executor):
    script = Input(
        "import torch\n"
        "torch.compile(lambda x: x + 1)(torch.ones(1))\n"
        "assert torch._dynamo.utils.counters['inductor']['fxgraph_cache_miss'] == 1\n"
    )
    for _ in range(2):
        assert (
            executor.call("run_script", Request(script, paths.Path("compile"), fresh=True), arguments=[])
            is None
        )


@pytest.mark.slow
def test_a_case_does_not_fail_for_a_graph_that_another_case_cached(executor, model):
    # Inductor's cache does not tell inputs that overlap from inputs that do not.
    body = "a = w + 2\nz += 2.0\nreturn x + y, a"
    for inputs in ("torch.randn(4, 3)[:, 1], torch.randn(3)", "(base := torch.randn(4, 3))[:, 1], base[1]"):
        source = model(body, f"torch.randn(4, 4), torch.randn(4, 4), {inputs}", "x, y, z, w")
        assert executor.judge(Input(source), "compile").verdict == "pass"


@pytest.mark.slow
def test_an_added_file_is_reduced_deduplicated_and_explained(torchtrip, cases):
    bug = cases / "bugs/freeze_linear_bn_equal_sizes.py"
    assert (
        "Added"
        in torchtrip("corpus", "add", bug, "--path", "script+freeze+save", "--upstream", "report 1").out
    )
    assert "Already known" in torchtrip("corpus", "add", bug, "--path", "trace+freeze").out
    corpus = Corpus(Path("corpus"))
    (entry,) = corpus.entries.values()
    assert (entry.origin, entry.path) == ("added", "script+freeze")
    assert reducer.size(corpus.source(entry)).operators == 2
    text = torchtrip("show", entry.id).out
    assert (
        "Describe the bug" in text
        and "torch.jit.freeze(" in text
        and "get_inputs" not in text
        and "report 1" in text
    )
    assert "`_jit_pass_fold_frozen_linear_bn`" in text
    assert "first operation" not in text
    before, after = text.split("graph before")[1].split("graph after")
    assert "aten::batch_norm" in before and "aten::batch_norm" not in after


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "inputs"),
    [
        ("return torch.nn.functional.elu(x)", "torch.tensor([-1.0], requires_grad=True)"),
        ("x.diagonal()[1:] = 2.0\nreturn 1", "torch.randn(2, 2, 1)"),
    ],
)
def test_xla_reproducers_see_gradients_and_writes_to_inputs(executor, model, body, inputs):
    if reason := executor.why_unavailable("xla"):
        pytest.skip(reason)
    assert "torchtrip" not in reproducer(executor, Failure.of(executor, Input(model(body, inputs)), "xla"))


@pytest.mark.slow
def test_a_triton_reproducer_runs_alone_with_only_the_patches_that_it_needs(executor, cases, tmp_path):
    path = "compile:codegen=triton"
    if reason := executor.why_unavailable(path):
        pytest.skip(reason)
    case = Input((cases / "recent/triton_foreach_reads_undefined_pointer.py").read_text())
    source = reproducer(executor, Failure.of(executor, case, path))
    assert "torchtrip" not in source and "def interpret(" in source and "def vary_blocks(" not in source
    (file := tmp_path / "case.py").write_text(source)
    done = subprocess.run(
        [sys.executable, file], capture_output=True, text=True, env={**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    )
    assert "run in Triton's interpreter" in done.stdout and "'in_ptr0' is not defined" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "body", "inputs", "line"),
    [
        ("script+freeze", "return x.detach()", "torch.randn(2, requires_grad=True)", ".requires_grad\n"),
        (
            "script",
            "return torch.nn.functional.softplus(x, threshold=1.0).relu()",
            "torch.tensor([0.66, 0.27], requires_grad=True)",
            "for _ in range(2):",
        ),
        ("xla", "return 0 ** x", "torch.randn(2, dtype=torch.complex64)", "check_device=False"),
    ],
)
def test_gradients_warm_ups_and_devices_need_no_helper(executor, model, path, body, inputs, line):
    if reason := executor.why_unavailable(path):
        pytest.skip(reason)
    failure = Failure.of(executor, Input(model(body, inputs)), path)
    source = reproducer(executor, failure)
    assert line in source and "def run(" not in source
    assert ("in the real part at [0]" in failure.result.detail) == (path == "xla")


@pytest.mark.slow
@pytest.mark.parametrize("is_edited", [False, True])
def test_show_writes_the_script_anew_unless_a_person_has_edited_it(torchtrip, is_edited):
    name = "freeze-gradient-detach-requires-grad-a2fb"
    shutil.copytree(Path(__file__).parents[3] / "corpus" / name, folder := Path("corpus", name))
    with open(folder / "case.py", "a") as file:
        file.write("# mine\n" * is_edited)
    assert ("def run(" in torchtrip("show", name).out) == is_edited


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["gradient", "shape"])
def test_show_does_not_mix_the_record_with_another_failure(torchtrip, kind):
    name = "freeze-gradient-detach-requires-grad-a2fb"
    shutil.copytree(Path(__file__).parents[3] / "corpus" / name, folder := Path("corpus", name))
    file = folder / "finding.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"kind": kind, "expected": "on record"}))
    ran, is_other = torchtrip("show", name), kind == "shape"
    assert ("fails in another way" in ran.err) == is_other
    assert ("eager:     on record" in ran.out) == is_other
    assert ("The output above is from" in ran.out) != is_other
