import ast
import functools
import hashlib
import json
import os
import subprocess
import sys
import warnings

import pytest
import torch

from torchtrip.generators.base.chooser import SeededChooser
from torchtrip.generators.base.options import GeneratorOptions, OptionsError
from torchtrip.generators.catalogue import library
from torchtrip.generators.generate import choices, generate, validate
from torchtrip.generators.program.policy import draw_policy
from torchtrip.oracles.compat import jit
from torchtrip.oracles.eager.case import load_case

# torch.cond starts Dynamo even in eager, which takes seconds.
QUICK = GeneratorOptions(disable=("cond",))


@functools.cache
def sample(count=400, options=QUICK):
    return [generate(0, index, options) for index in range(count)]


def run_first_call(source):
    with load_case(source) as case, torch.set_grad_enabled(not case.no_grad), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model, call = case.model(), case.calls()[0]
        output = model(*call.args, **call.kwargs)
    jit.forget_compiled_classes()
    return output


def python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True, check=True
    )
    return done.stdout.strip()


def test_cases_run_eagerly():
    assert all(run_first_call(case.source) is not None for case in sample())


def test_cases_rarely_repeat():
    assert len({case.source for case in sample()}) >= 0.99 * len(sample())


def test_a_small_sample_is_already_wide():
    called, known = {name for case in sample() for name in case.operators}, choices()
    assert called <= {*known["operators"], *known["layers"]}
    assert len(called & {*known["operators"]}) >= 220
    assert len(called & {*known["layers"]}) >= 50


def test_choices_are_json_and_many():
    known = json.loads(json.dumps(choices()))
    assert len(known["operators"]) >= 400
    assert len(known["layers"]) >= 60
    assert all(summary.endswith(".") for summary in known["features"].values())


def test_every_import_is_used():
    for case in sample():
        tree = ast.parse(case.source)
        imported = {alias.asname or alias.name for alias in ast.walk(tree) if isinstance(alias, ast.alias)}
        assert imported <= {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}, case.source


@pytest.mark.slow
def test_another_process_writes_the_same_text():
    code = """
import hashlib
from torchtrip.generators.base.options import GeneratorOptions
from torchtrip.generators.generate import generate
cases = [generate(0, index, GeneratorOptions(disable=("cond",))) for index in reversed(range(100))]
print(hashlib.sha256("".join(case.source for case in reversed(cases)).encode()).hexdigest())
"""
    ours = hashlib.sha256("".join(case.source for case in sample()[:100]).encode()).hexdigest()
    assert python(code, PYTHONHASHSEED="12345") == ours


def test_the_callers_torch_settings_neither_matter_nor_change():
    expected = [case.source for case in sample()[:30]]
    torch.manual_seed(7)
    before = torch.get_rng_state()
    torch.set_default_dtype(torch.float64)
    try:
        with torch.no_grad():
            assert [generate(0, index, QUICK).source for index in range(30)] == expected
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.slow
def test_preparing_is_safe_before_a_fork():
    code = """
import psutil, torch
from torch.overrides import TorchFunctionMode
seen, threads = [], psutil.Process().num_threads()
class Watch(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        seen.append(func)
        return func(*args, **(kwargs or {}))
with Watch():
    from torchtrip.generators.generate import prepare
    prepare()
print(seen, psutil.Process().num_threads() - threads)
"""
    assert python(code) == "[] 0"


@pytest.mark.parametrize("ops", [1, 2, 7, 60])
def test_ops_is_the_number_of_operator_calls(ops):
    assert {len(case.operators) for case in sample(15, GeneratorOptions(ops=ops))} == {ops}


@pytest.mark.parametrize("names", [("one_hot",), ("Conv2d", "relu"), ("zero",), ("getitem",), ("setitem",)])
def test_only_ops(names):
    assert {name for case in sample(20, GeneratorOptions(only_ops=names)) for name in case.operators} == set(
        names
    )


def test_an_in_place_name_means_its_operator():
    assert {name for case in sample(5, GeneratorOptions(only_ops=("zero_",))) for name in case.operators} == {
        "zero"
    }


@pytest.mark.parametrize("disable", [(), ("in-place",)])
def test_only_ops_writes_in_place_too(disable):
    cases = sample(20, GeneratorOptions(only_ops=("mul",), disable=disable))
    assert any("mul_(" in case.source or " *= " in case.source for case in cases) == (not disable)


def test_enabled_operators_are_in_every_case():
    assert all(
        {"cumsum", "LSTM"} <= {*case.operators}
        for case in sample(15, GeneratorOptions(enable=("cumsum", "LSTM")))
    )


def test_disabled_names_never_appear():
    names = ("add", "Linear", "in-place", "later-calls", "new-sizes", "keywords")
    for case in sample(80, GeneratorOptions(disable=names)):
        assert not {*names} & {*case.operators, *case.features}


def test_hints_move_the_odds_and_ignore_unknown_names():
    def hits(name, **hints):
        return sum(
            name in (*case.operators, *case.features) for case in sample(80, GeneratorOptions(**hints))
        )

    for name in ("mul", "layers"):
        assert 2 * hits(name, avoid=("mul", "layers", "no-such-name")) < hits(name)


def test_tensors_made_in_forward_name_their_device_on_xla():
    made = 0
    for case in sample(100, GeneratorOptions(paths=("xla",), enable=("constants",))):
        functions = [node for node in ast.walk(ast.parse(case.source)) if isinstance(node, ast.FunctionDef)]
        for function in (f for f in functions if f.name not in ("__init__", "get_inputs", "get_calls")):
            for call in (node for node in ast.walk(function) if isinstance(node, ast.Call)):
                if ast.unparse(call.func) in ("torch.tensor", "torch.zeros", "torch.full", "torch.arange"):
                    made += 1
                    assert "device" in [keyword.arg for keyword in call.keywords], case.source
    assert made > 50


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (GeneratorOptions(enable=("in_place",)), "Did you mean 'in-place'"),
        (GeneratorOptions(disable=("Conv2D",)), "Did you mean 'Conv2d'"),
        (GeneratorOptions(only_ops=("torch.cumsum",)), "Did you mean 'cumsum'"),
        (GeneratorOptions(only_ops=("hooks",)), "unknown operator or layer 'hooks'"),
        (GeneratorOptions(enable=("relu",), disable=("relu",)), "both asked for and disabled"),
        (GeneratorOptions(enable=("relu",), only_ops=("add",)), "not among the only operators"),
        (GeneratorOptions(ops=0), "at least 1"),
    ],
)
def test_a_bad_aim_says_what_is_wrong(options, message):
    with pytest.raises(OptionsError, match=message):
        validate(options)


def test_dropout_that_is_asked_for_is_never_live():
    assert not any("TRAINING" in case.source for case in sample(60, GeneratorOptions(enable=("Dropout",))))


def test_a_stage_of_another_package_is_given_nothing_that_leans_on_eagers_strides():
    def has_as_strided(path):
        tags = draw_policy(SeededChooser(0, 0), GeneratorOptions(paths=(path,))).tags
        return any(library.suits(template, tags) for template in library.by_name()["as_strided"])

    assert has_as_strided("export") and not has_as_strided("export+my-backend")
    cases = sample(100, GeneratorOptions(paths=("export+my-backend",), disable=("cond",)))
    assert not any("as_strided(" in case.source for case in cases)
