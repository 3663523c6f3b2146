import sys
from pathlib import Path

import pytest


def verdicts(ran):
    return {result["path"]: result["verdict"] for result in ran.json()["results"]}


def test_a_finding_exits_1_and_is_blamed_on_the_shortest_prefix(torchtrip, cases):
    file = cases / "bugs/freeze_linear_bn_equal_sizes.py"
    ran = torchtrip("check", file, "--paths", "script,script+freeze+save", "--json", "out.json")
    assert ran.status == 1
    report = ran.json()
    assert report["format"] == 1 and report["environment"]["torch"]
    passed, found = report["results"]
    assert (passed["verdict"], passed["kind"], passed["signature"]) == ("pass", None, None)
    assert (found["file"], found["path"], found["blamed"]) == (
        str(file),
        "script+freeze+save",
        "script+freeze",
    )
    assert (found["kind"], found["signature"]) == ("value", "freeze | value")
    assert "torchtrip minimize" in ran.out


def test_a_missing_path_is_no_finding_and_fails_only_when_named(torchtrip, cases, interpreter):
    if not interpreter.why_unavailable("script+mobile"):
        pytest.skip("this torch has the mobile optimizer")
    clean = cases / "clean"
    assert torchtrip("check", clean, "--paths", "script+mobile").refused("XNNPACK", status=3)
    ran = torchtrip("check", clean, "--paths", "mobile-all", "--json", "out.json")
    assert ran.status == 0 and verdicts(ran)["script+mobile"] == "unavailable"


def test_a_baked_in_branch_is_found_from_one_example_and_fails_unless_it_is_allowed(torchtrip, model):
    Path("m.py").write_text(source := model("return x * 2 if x.sum() > 0 else x - 1", "torch.rand(3) + 1"))
    ran = torchtrip("check", "m.py", "--paths", "trace,script")
    assert ran.status == 1 and "FAILS on trace." in ran.out and "--allow trace-specialized" in ran.out
    Path("m.py").write_text(source + "ALLOW = ['trace-specialized']\n")
    ran = torchtrip("check", "m.py", "--paths", "trace,script", "--strict")
    assert ran.status == 0 and "Waived:\n  trace: --allow trace-specialized" in ran.out


def test_a_marked_dimension_is_tried_at_a_new_size(torchtrip, model):
    source = model("return sum(x[i] for i in range(x.size(0)))", "torch.randn(3, 2)")
    Path("m.py").write_text(source)
    assert torchtrip("check", "m.py", "--paths", "trace").status == 0
    Path("m.py").write_text(source + "DYNAMIC_DIMS = {'x': [0]}\n")
    assert torchtrip("check", "m.py", "--paths", "trace").status == 1


def test_vary_finds_and_shrinks_inputs_that_the_usual_ones_miss(torchtrip, model):
    Path("m.py").write_text(
        model("return x + y if y.any() else -x", "torch.randn(3), torch.randn(3)", "x, y")
    )
    assert torchtrip("check", "m.py", "--paths", "trace").status == 0
    assert "when y is all zeros: " in torchtrip("check", "m.py", "--paths", "trace", "--vary", 40).out


def test_a_run_that_compared_nothing_is_no_success(torchtrip, cases):
    arguments = "check", cases / "benign/trace_var_kwargs.py", "--paths", "trace"
    assert torchtrip(*arguments).status == 1
    assert torchtrip(*arguments, "--allow", "trace-keyword-only").refused("nothing was compared", status=3)


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("DYNAMIC_SHAPES = {'x': {0: torch.export.Dim('n')}}", "Did you mean DYNAMIC_DIMS?"),
        ("dynamic_axes = {'x': [0]}", "Did you mean DYNAMIC_DIMS?"),
        ("METRICS = 'top1'", "Did you mean METRIC?"),
        ("atol = 0", "Did you mean ATOL?"),
        ("METRIC = 'psnr>=30'", "not a metric"),
        ("ATOL = 1\nMETRIC = 'accuracy'", "names none of torchtrip's metrics"),
        ("ATOL = 1\ndef compare(expected, actual, name): pass", "does not take (expected, actual)"),
        ("ALLOW = 'output-not-compared'", "--ignore-output"),
    ],
)
def test_no_setting_is_dropped_in_silence(torchtrip, model, lines, words):
    Path("m.py").write_text(model("return x") + lines)
    assert torchtrip("check", "m.py", "--paths", "trace").refused(words)


def test_a_files_own_names_are_no_settings(torchtrip, model):
    Path("m.py").write_text(model("return x + atol", top="atol = 1\nMETRIC = 'accuracy'"))
    ran = torchtrip("check", "m.py", "--paths", "trace")
    assert ran.status == 0 and "'accuracy' names none" in ran.out


def test_each_case_of_a_folder_is_checked_or_refused_by_name(torchtrip, model):
    Path("upper.PY").write_text(model("return x"))
    Path("wide.py").write_text(model("return x"), encoding="utf-16")
    ran = torchtrip("check", ".", "--paths", "trace")
    assert ran.refused("wide.py", "UTF-16") and "upper.PY on torch" in ran.out


def test_a_model_that_raises_no_exception_is_refused(torchtrip, model):
    Path("m.py").write_text(model("raise GeneratorExit"))
    assert torchtrip("check", "m.py", "--paths", "trace,export").refused("the model raised GeneratorExit")


def test_a_forward_that_sets_the_default_dtype_is_refused(torchtrip, model):
    body = "y = x + torch.ones(3)\ntorch.set_default_dtype(torch.float64)\nreturn y, torch.ones(2)"
    Path("m.py").write_text(model(body))
    assert torchtrip("check", "m.py", "--paths", "trace").refused("leaves torch's default dtype changed")


def test_a_saved_file_is_found_after_the_case_has_changed_folder(torchtrip, model):
    saving = "torch.jit.trace(Model(), torch.ones(3)).save('m.pt')\nos.chdir('/')"
    Path("m.py").write_text(model("return x + 1", top="import os") + saving)
    Path("m.pt").touch()
    assert torchtrip("check", "m.py", "--artifact", "m.pt").status == 0


@pytest.mark.slow
def test_ten_thousand_views_pass_in_a_gigabyte(torchtrip, model):
    Path("m.py").write_text(model("return list(x.unbind())", "torch.randn(10_000)"))
    assert torchtrip("check", "m.py", "--paths", "script", "--memory", 1).status == 0


def test_fail_on_sets_the_rank_that_fails(torchtrip, cases):
    unloadable = ("check", cases / "bugs/saveload_non_ascii_buffer.py", "--paths", "script+save")
    assert torchtrip(*unloadable, "--fail-on", "unloadable").status == 1
    assert torchtrip(*unloadable, "--fail-on", "crash").status == 0


SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "coding line": lambda text: f"# coding: latin-1\n# caf\xe9\n{text}".encode("latin-1"),
    "non-ascii name": lambda text: text.replace("exponent", "größe").encode(),
    "future": lambda text: f"from __future__ import annotations\n{text}".encode(),
    "prints": lambda text: f"print('hello')\n{text}".encode(),
    "own main": lambda text: f"{text}\nif __name__ == '__main__':\n    raise SystemExit(5)\n".encode(),
    "tuple": lambda text: text.replace("[torch.randn(3)]", "(torch.randn(3),)").encode(),
    "lone tensor": lambda text: text.replace("[torch.randn(3)]", "torch.randn(3)").encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them_give_the_same_result(torchtrip, model, form):
    name = "my modèl v1.2.py"
    Path(name).write_bytes(SAVED[form](model("exponent = x.size(0)\nreturn 2**exponent, x")))
    ran = torchtrip("check", name, "--paths", "script", "--json", "out.json")
    assert ran.json()["results"][0]["detail"] == "call 0, output[0]: expected 8, got 8.0"


def test_each_file_imports_its_own_neighbours(torchtrip, model):
    for name, body in (("a", "x + 1"), ("b", "2 ** x.size(0)")):
        Path(name).mkdir()
        Path(name, "layers.py").write_text(f"def step(x):\n    return {body}\n")
        Path(name, "m.py").write_text(model("return step(x)", top="from layers import step"))
    ran = torchtrip("check", ".", "--paths", "script", "--jobs", 1, "--json", "out.json")
    results = ran.json()["results"]
    assert [(r["file"], r["verdict"] == "pass") for r in results] == [("a/m.py", True), ("b/m.py", False)]


def test_a_function_in_a_package_is_a_case(torchtrip):
    Path("zoo").mkdir()
    Path("zoo/nets.py").write_text(
        "import torch\ndef tiny():\n    return torch.nn.Linear(2, 3), (torch.ones(2),)\n"
    )
    ran = torchtrip("check", "zoo.nets:tiny", "--paths", "trace", "--json", "out.json")
    assert verdicts(ran) == {"trace": "pass"}
    assert torchtrip("check", "zoo.nets:huge", "--paths", "trace").refused("huge")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (None, "No such file"),
        (b"def f(:\n", "syntax error on line 1"),
        (b"x = 1\n", "neither a class Model"),
        (b"\x80\x04\x95 not text", "m.py"),
        (b"import absent_package\n", "absent_package"),
        (b"#" * 6_000_000, "--max-file-size"),
    ],
    ids=["missing", "syntax", "no model", "binary", "import", "huge"],
)
def test_a_bad_file_is_named_with_its_cause(torchtrip, text, words):
    if text:
        Path("m.py").write_bytes(text)
    assert torchtrip("check", "m.py", "--paths", "trace,script").refused("m.py", words)


def test_a_bad_file_does_not_stop_the_others(torchtrip, cases):
    ran = torchtrip("check", "absent.py", cases / "clean", "--paths", "trace", "--json", "out.json")
    assert ran.refused("absent.py")
    assert sorted(result["verdict"] for result in ran.json()["results"]) == ["invalid", "pass"]


def test_an_eager_run_that_is_too_slow_names_the_limit(torchtrip, model):
    Path("m.py").write_text(model("time.sleep(100)", top="import time"))
    assert torchtrip("check", "m.py", "--paths", "trace,script", "--timeout", 1).refused(
        "limit of 1 s", "--timeout"
    )


def test_a_misspelt_path_gets_a_suggestion(torchtrip, cases):
    assert torchtrip("check", cases / "clean", "--paths", "script+freez").refused("Did you mean 'freeze'")


def test_an_interpreter_without_torch_is_named(torchtrip, cases):
    bare = Path("bare-python")
    bare.write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "$@"\n')
    bare.chmod(0o755)
    assert torchtrip("check", cases / "clean", "--python", "./bare-python").refused(
        "bare-python has no torch"
    )
    assert torchtrip("check", cases / "clean", "--python", "nowhere").refused("no such executable")


@pytest.mark.slow
def test_a_file_saved_by_one_interpreter_is_loaded_by_another(torchtrip, cases):
    other = Path("other-python")
    other.write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    other.chmod(0o755)
    crossing = ("--save-python", "./other-python", "--json", "out.json", "--paths")
    ran = torchtrip("check", cases / "clean", *crossing, "trace+save,script+lite")
    assert verdicts(ran) == {"trace+save": "pass", "script+lite": "pass"}
    assert torchtrip("check", cases / "clean", *crossing, "script").refused("end in save or lite")


def test_doctor_tries_each_path(torchtrip):
    ran = torchtrip("doctor", "--paths", "torchscript", "--json", "out.json")
    assert ran.status == 0 and ran.json()["paths"]["script+freeze"]["state"] == "works"


@pytest.mark.parametrize(
    ("marks", "words"), [("{'y': [0]}", "no such input"), ("{'x': [1]}", "it has only 1")]
)
def test_a_dynamic_dimension_that_does_not_exist_is_refused(torchtrip, model, marks, words):
    Path("m.py").write_text(model("return x") + f"DYNAMIC_DIMS = {marks}\n")
    assert torchtrip("check", "m.py", "--paths", "trace", "--strict").refused(words)
