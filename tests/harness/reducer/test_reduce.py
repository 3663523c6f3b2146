import ast
import re
import runpy
import struct
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import torch

from torchtrip.harness.reducer import Size, needs, printing, reduce, size
from torchtrip.oracles.eager.case import INPUT_SEED
from torchtrip.oracles.run.judge import judge_source
from torchtrip.oracles.types.tensor_value import number_source

ROOT = Path(__file__).parents[3]
LONE_CUMSUM = """import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return x.cumsum(0)


def get_inputs():
    return [torch.randn(2)]
"""
CHAIN = "\n".join([*["x = torch.tanh(x) * 2"] * 9, "x = x.cumsum(0)", *["x = x.sin() + x"] * 6, "return x"])

BLOCK = """
class Block(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.linear = torch.nn.Linear(width, width)

    def forward(self, x):
        return self.linear(x).cumsum(0).relu()
"""
WRAPPINGS = {
    "chain": {"body": CHAIN},
    "branch": {"body": "if x.dim() > 5:\n    y = x.sin()\nelse:\n    y = x.cumsum(0)\nreturn y + 1"},
    "early return": {"body": "if x.dim() == 2:\n    return x.cos().cumsum(0)\nreturn x"},
    "for": {
        "body": "for i in range(2, 5):\n    if i == 4:\n        break\n    x = x.cumsum(0) * i\nreturn x"
    },
    "while": {"body": "n = 0\nwhile n < 2:\n    x = x.cumsum(0)\n    n += 1\nreturn x"},
    "with": {"body": "with torch.no_grad():\n    y = x.cumsum(0)\nreturn y * x"},
    "comprehension": {"body": "return torch.stack([row.cumsum(0) for row in x.unbind()])"},
    "containers": {"body": "d = {'a': [x.sin(), x]}\nd['b'] = [d['a'][0].cumsum(0)]\nreturn {'out': d['b']}"},
    "unpacking": {"body": "a, b = x.cumsum(0), x.cos()\na, b = b, a\nreturn a, b"},
    "container input": {
        "body": "return xs[1].cumsum(0) + xs[0]",
        "parameters": "xs",
        "inputs": "[torch.randn(4), torch.randn(4)]",
    },
    "defaults": {
        "body": "return x.cumsum(0) * scale",
        "parameters": "x, scale: float = 2.0, *rest, flag=True",
    },
    "helper": {"body": "return help(x, 2).sin()", "before": "def help(t, n):\n    return t.cumsum(0) * n"},
    "fork": {
        "body": "future = torch.jit.fork(help, x.sin())\nreturn torch.jit.wait(future)",
        "before": "def help(t):\n    return t.cumsum(0)",
    },
    "submodule": {"body": "return self.block(x) + x", "init": "self.block = Block(4)", "before": BLOCK},
    "module list": {
        "body": "for block in self.blocks:\n    x = block(x)\nreturn x",
        "init": "self.blocks = torch.nn.ModuleList([Block(4) for _ in range(3)])",
        "before": BLOCK,
    },
    "buffer": {"body": "return self.b.cumsum(0) * x", "init": "self.register_buffer('b', torch.randn(4))"},
    "odd dtype and strides": {"body": "return x.cumsum(0)", "inputs": "torch.randn(5, 6).double().t()[::2]"},
}


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_whatever_surrounds_a_faulty_operator_goes(wrapping, case, faulty, recorder):
    assert reduce(case(**WRAPPINGS[wrapping]), faulty("cumsum"), recorder).source == LONE_CUMSUM


def test_bisection_needs_few_predicate_calls(case, faulty, recorder):
    assert reduce(case(CHAIN), faulty("cumsum"), recorder).attempts < 20


def test_a_dtype_that_the_failure_needs_moves_to_the_input(case, faulty, recorder):
    source = case("mask = x.sin() > 0\nreturn mask.cumsum(0).float() * 2")
    result = reduce(source, faulty("cumsum", lambda args, _: args[0].dtype == torch.bool), recorder).source
    assert needs(result) == {"cumsum", "data:bool"}


def test_a_special_value_is_kept_and_its_neighbours_go(case, faulty, recorder):
    source = case("return (x - 3).log().cumsum(0).nan_to_num()")
    result = reduce(source, faulty("nan_to_num", lambda args, _: args[0].isnan().any()), recorder).source
    assert needs(result) == {"nan_to_num", "data:nan"}
    assert result.count("nan") <= 3


def test_an_option_stays_only_if_it_is_needed(case, faulty, recorder):
    source = case("return torch.var(x, dim=0, correction=0, keepdim=True)")
    result = reduce(source, faulty("var", lambda _, kwargs: "correction" in kwargs), recorder).source
    assert "torch.var(x, correction=0)" in result


def test_only_the_failing_call_is_kept(case, faulty, recorder):
    calls = "def get_calls():\n    return [((), {'x': torch.randn(n)}) for n in (2, 3, 9, 4)]\n"
    source = case("return x.cumsum(0)").partition("def get_inputs")[0] + calls
    result = reduce(source, faulty("cumsum", lambda args, _: len(args[0]) == 9), recorder).source
    assert result == LONE_CUMSUM.replace("randn(2)", "randn(9)")


def test_a_name_stays_if_it_is_the_bug(case, faulty, recorder):
    backend = faulty("cumsum")
    source = case("größe = first.cumsum(0)\nreturn größe * größe", parameters="first")
    result = reduce(source, lambda text: not text.isascii() and backend(text), recorder).source
    assert "def forward(self, x)" in result
    assert "py:non-ascii-name" in needs(result)


def test_a_failure_in_the_spelling_is_reduced_as_text(case, faulty, recorder):
    backend = faulty("cumsum")
    source = case("y = x.sin()\nreturn x.cumsum(0) * 1_0")
    result = reduce(source, lambda text: "1_0" in text and backend(text), recorder).source
    assert "1_0" in result
    assert "sin" not in result


def test_sizes_that_a_person_named_are_written_out(case, faulty, recorder):
    source = case(
        "return self.norm(x).exp()",
        inputs="torch.rand(batch, width)",
        before="from torch import nn\nbatch, width = 8, 2 * 16",
        init="self.norm = nn.BatchNorm1d(width)\nfor m in self.children():\n    m.running_mean.fill_(3)",
    )
    result = reduce(source, faulty("batch_norm", lambda args, _: args[1].any()), recorder).source
    assert "BatchNorm1d(2)\n        self.norm.running_mean.fill_(3)\n" in result
    assert "width" not in result


def test_an_endless_loop_does_not_hold_the_recorder_up(case, recorder):
    assert recorder({"ask": "runs", "source": case("while True:\n    x = x + 1")})["runs"] is False


@pytest.mark.parametrize(("step", "runs"), [("i + 1", True), ("i.clone()", False)])
def test_nor_does_an_endless_while_loop_operator(case, recorder, step, runs):
    body = f"return torch.while_loop(lambda i: i < 3, lambda i: ({step},), (torch.tensor(0),))"
    assert recorder({"ask": "runs", "source": case(body)})["runs"] is runs


def test_an_update_of_a_buffer_does_not_become_another_kind_of_write(case, recorder):
    source = case("self.total += x\nreturn x.sin()", init="self.register_buffer('total', torch.ones(3, 4))")
    result = reduce(
        source, lambda text: any(need.endswith("-write") for need in needs(text)), recorder
    ).source
    assert {"py:buffer-write", "py:in-place"} <= needs(result)


def test_the_main_block_goes(case, faulty, recorder):
    source = case("return x.cumsum(0)") + "\nif __name__ == '__main__':\n    print(Model())\n"
    assert reduce(source, faulty("cumsum"), recorder).source == LONE_CUMSUM


def test_size_leaves_out_the_main_block():
    source = LONE_CUMSUM + "\n\nif __name__ == '__main__':\n    print(torch.ones(2) + 1)\n"
    assert size(source) == size(LONE_CUMSUM) == Size(operators=1, statements=6, lines=10)


def test_a_rough_reduction_leaves_the_shapes(case, faulty, recorder):
    rough = reduce(case(CHAIN), faulty("cumsum"), recorder, rough=True)
    assert size(rough.source).operators == 1
    assert "torch.randn(3, 4)" in rough.source


def test_stopping_gives_the_best_case_so_far(case, faulty, recorder):
    backend, found = faulty("cumsum"), []
    result = reduce(
        case(CHAIN),
        backend,
        recorder,
        should_stop=lambda: len(found) >= 2,
        on_improvement=lambda source, name: found.append(source),
    )
    assert not result.finished
    assert result.source == found[-1]
    assert all(map(backend, found))


def test_the_number_of_jobs_does_not_change_the_result(case, faulty, recorder):
    backend, lock = faulty("cumsum"), threading.Lock()

    def predicate(source):
        # Cases share torch's random generator within one process.
        with lock:
            return backend(source)

    assert reduce(case(CHAIN), predicate, recorder, jobs=3).source == LONE_CUMSUM


def test_a_dead_recorder_only_limits_the_reduction(case, faulty):
    backend = faulty("cumsum")
    result = reduce(case(CHAIN), backend, lambda request: None)
    assert backend(result.source)
    assert size(result.source).operators <= 2


def test_a_buried_torchscript_bug_comes_back(recorder):
    source = (ROOT / "tests/cases/bugs/script_int_power_is_float.py").read_text()
    buried = runpy.run_path(str(ROOT / "benchmarks/burying.py"))["bury"](source)
    result = reduce(buried, lambda text: judge_source(text, "script").kind == "dtype", recorder).source
    assert size(result) <= size(source)
    assert "pow" in needs(result)


def test_the_reducer_does_not_import_torch():
    code = "import sys, torchtrip.harness.reducer; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_double_halfway_between_two_floats_is_spelled():
    halfway = 1 + 2**-24 + 2**-50
    for value in (halfway, 1 + 2**-24, 1 + 3 * 2**-24, 16777217.0, 0.1):
        assert struct.pack("f", float(number_source(value, single=True))) == struct.pack("f", value)


def test_a_keyword_only_parameter_becomes_a_plain_one(case, faulty, recorder):
    source = case("return torch.cumsum(y, 0)", parameters="*args, y").replace("get_inputs", "get_calls")
    source = source.replace("[torch.randn(3, 4)]", '[((), {"y": torch.randn(3)})]')
    assert "def forward(self, x):" in reduce(source, faulty("cumsum"), recorder).source


def test_random_inputs_are_cut_down_to_the_one_element_that_fails(case, faulty, recorder):
    lucky = torch.randn(5, 8, 9, generator=torch.Generator().manual_seed(INPUT_SEED))[3, 5, 7]
    backend = faulty("exp", lambda args, kwargs: bool((args[0] == lucky).any()))
    source = case("return x.exp()", inputs="torch.randn(5, 8, 9)")
    assert backend(source)
    assert re.search(r"torch\.tensor\(\[[-\d.]+\]\)", reduce(source, backend, recorder).source)


def test_a_long_literal_in_forward_is_shortened(case, faulty, recorder):
    source = case(f"return torch.tensor([{'2.0, ' * 300}1.25])")
    backend = faulty("tensor", lambda args, kwargs: 1.25 in args[0])
    assert reduce(source, backend, recorder).source.count("2.0") <= 6


def test_a_long_comprehension_is_wrapped_into_valid_python():
    name = "n" * 40
    tree = ast.parse(f"y = [{name}(a) * {name}(b) for a, b in zip({name}, x)]")
    assert ast.dump(ast.parse(printing.show(tree))) == ast.dump(tree)


@pytest.mark.parametrize("body", ["a = [x]\na.extend([x.exp()])\nreturn a", "x.exp_()\nreturn x"])
def test_a_result_that_is_only_stored_comes_to_be_returned(body, case, faulty, recorder):
    assert "return x.exp()" in reduce(case(body), faulty("exp"), recorder).source


def test_a_function_that_must_exist_and_never_runs_is_emptied(case, recorder):
    helper = "def helper(y):\n    return torch.nn.functional.layer_norm(y, [9])"
    source = case("return helper(x) if x.dim() > 7 else x", before=helper)
    reduced = reduce(source, lambda text: " if " in text and text.count("helper(") == 2, recorder).source
    assert "layer_norm" not in reduced


def test_a_loop_over_layers_that_are_all_needed_becomes_their_calls(case, faulty, recorder):
    init = "self.layers = torch.nn.ModuleList([torch.nn.Tanh(), torch.nn.ReLU()])"
    source = case("for layer in self.layers:\n    x = layer(x)\nreturn x", init=init)
    reduced = reduce(source, lambda text: faulty("tanh")(text) and faulty("relu")(text), recorder).source
    assert not {"py:for", "py:module-list"} & needs(reduced)


def test_keyword_only_parameters_that_keep_their_defaults_go(case, recorder):
    source = case("return x * m", parameters="x, *, n: int = -1, m: int = 3")

    def fails(text):
        # The tracer takes no number as an input.
        return "x * " in text and re.search(r"return \[torch[^\]]*\)\]", text) is not None

    assert "def forward(self, x):" in reduce(source, fails, recorder).source


@pytest.mark.parametrize(("needs_sign", "nan"), [(True, 'float("-nan")'), (False, 'float("nan")')])
def test_a_nan_keeps_its_sign_only_where_that_matters(case, faulty, recorder, needs_sign, nan):
    def meets_one(args, kwargs):
        return bool((args[0].isnan() & (args[0].signbit() | (not needs_sign))).any())

    source = case("return (-(x * 0).pow(-1).mul(0).abs()).argsort()", "torch.randn(2)")
    reduced = reduce(source, faulty("argsort", meets_one), recorder).source
    assert "return x.argsort()" in reduced and nan in reduced


@pytest.mark.parametrize("update", ["self.state = self.state.exp()", "self.state.exp_()"])
def test_a_buffer_starts_with_what_its_updates_lead_to(case, faulty, recorder, update):
    source = case(
        f"{update}\nreturn self.state.argmax()", init="self.register_buffer('state', torch.ones(2) * 9)"
    )
    backend = faulty("argmax", lambda args, kwargs: bool(args[0].isinf().any()))

    def fails_on_a_second_run(text):
        return backend(text + "\ndef get_calls():\n    return [(get_inputs(), {})] * 2\n")

    reduced = reduce(source, fails_on_a_second_run, recorder).source
    assert "exp" not in reduced and "data:inf" in needs(reduced)


def test_a_nan_is_also_tried_with_the_sign_that_the_backend_gives_it(case, recorder):
    source = case("return x.abs().sort()", "torch.tensor([float('nan'), 1])")
    reduced = reduce(
        source, lambda text: "sort" in text and ("abs" in text or "-nan" in text), recorder
    ).source
    assert "abs" not in reduced


def test_an_odd_key_comes_down_to_the_character_that_matters(case, recorder):
    key = repr("\xa0;\x95é")
    source = case(
        f"return self.layers[{key}](x)", init=f"self.layers = torch.nn.ModuleDict({{{key}: torch.nn.Tanh()}})"
    )
    reduced = reduce(source, lambda text: ";" in text and "self.layers[" in text, recorder).source
    assert reduced.count('";"') == 2


def test_integers_become_floats_around_an_index(case, faulty, recorder):
    source = case("return x.scatter(0, torch.tensor([1]), torch.tensor([5, 4]))", "torch.tensor([1, 2, 3])")
    assert "torch.randn" in reduce(source, faulty("scatter"), recorder).source
