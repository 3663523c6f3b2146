import itertools
import re

import pytest
import torch

from torchtrip.generators.base.chooser import SeededChooser
from torchtrip.generators.base.options import GeneratorOptions, OptionsError
from torchtrip.generators.catalogue import aten_call, sample_table
from torchtrip.generators.catalogue.sample_table import Operand
from torchtrip.generators.generate import catalogue_size, generate, validate
from torchtrip.generators.mined import sweep
from torchtrip.generators.sweep import moves
from torchtrip.generators.sweep.source import Variant, case_file
from torchtrip.oracles.compat import tables
from torchtrip.oracles.eager.case import load_case
from torchtrip.oracles.run.judge import judge_source
from torchtrip.oracles.stages.compile import inductor_tables
from torchtrip.oracles.types.verdicts import Verdict

DECOMPOSE = ("export+decompose",)
TRAINED = "compile:backend=aot_eager_decomp_partition"


def positions(indices, paths=DECOMPOSE, **aim):
    found = (sweep.position(index, GeneratorOptions(paths, **aim)) for index in indices)
    return [position for position in found if position is not None]


def source_for(entry, path="compile", **aim):
    options = GeneratorOptions((path,), enable=("sweep",), **aim)
    (item,) = (item for item in sweep.items(options) if entry in item)
    return sweep.write(item, 0, SeededChooser(0, 0), options).source


def calls_of(entry, **aim):
    """The arguments with which the first round's case calls this operator, in all its calls."""
    with load_case(source_for(entry, **aim)) as case, aten_call.Recorder() as recorder:
        for call in case.calls():
            case.model()(*call.args)
    return [aten_call.named(*call) for call in recorder.calls if str(call[0]) == entry]


@pytest.mark.parametrize(
    ("path", "count"),
    [pytest.param("export+onnx", 189, marks=pytest.mark.slow), ("export+executorch", 189)]
    + [(path, 110) for path in ("export+xnnpack", "export+aoti", "compile", *DECOMPOSE)],
)
def test_a_share_of_a_backends_cases_walk_on_without_a_gap(path, count):
    assert positions(range(300), (path,)) == list(range(count))


def test_cases_that_are_to_share_a_batch_are_swept_too():
    options = GeneratorOptions(("compile",), enable=("no-grad",))
    assert positions(range(30), options.paths, enable=options.enable) == list(range(11))
    swept = generate(0, 2, options)
    assert "sweep" in swept.features and "NO_GRAD = True" in swept.source


def test_each_shard_has_its_share():
    for shards, shard in itertools.product((2, 3, 4), range(2)):
        assert 30 <= len(positions(range(shard, 100 * shards, shards))) <= 44


def test_other_paths_and_aimed_campaigns_are_not_swept():
    for path in ("script", "export", "xla", "compile:backend=eager", "export+quantize"):
        assert not positions(range(30), (path,))
    for aim in ({"disable": ("sweep",)}, {"enable": ("hooks",)}, {"ops": 3}, {"only_ops": ("add",)}):
        assert not positions(range(30), **aim)


def test_the_items_are_the_entries_of_the_backends_tables():
    items = sweep.items(GeneratorOptions(("compile",)))
    entries = set(itertools.chain(*items))
    assert len(items) <= 600
    for table in (inductor_tables._lowerings(), inductor_tables.DECOMPOSITIONS.entries(), tables.core_aten()):
        assert len(entries & table) >= 0.9 * len(table)


def test_inductors_tour_keeps_to_its_lowerings_and_aoti_has_none():
    def toured(path):
        return {
            name for item in sweep.CATALOGUE.walked(GeneratorOptions((path,), is_tour=True)) for name in item
        }

    assert "aten.amin.default" in toured("compile") and not toured("export+aoti")
    assert "aten.mish.default" in toured("compile:backend=aot_eager_decomp_partition") - toured("compile")


def test_a_delegate_is_given_only_what_it_takes():
    entries = set(itertools.chain(*sweep.items(GeneratorOptions(("export+xnnpack",)))))
    assert "aten.sigmoid.default" in entries and "aten.cumsum.default" not in entries


def test_a_runtime_with_a_list_of_operators_gets_integers_in_a_case_of_their_own():
    options = GeneratorOptions(("export+executorch",), enable=("sweep",), only_ops=("remainder",))
    dtypes = []
    for round_ in (0, 1):
        with load_case(generate(0, round_, options).source) as case:
            dtypes.append({x.dtype for x in case.calls()[0].args})
    assert dtypes == [{torch.float32}, {torch.int64}]


def test_no_sample_has_the_neutral_weights_of_a_new_layer():
    samples = sample_table.by_operator()["aten.batch_norm.default"]
    weights = [
        s.arguments["weight"] for s in samples if s.name.startswith("BatchNorm") and s.arguments["weight"]
    ]
    assert weights and all(x.values[0] < x.values[1] for x in weights)


def test_an_operator_that_trusts_its_caller_is_given_all_its_tensors():
    calls = calls_of("aten._batch_norm_no_update.default")
    assert calls and all(call["running_var"] is not None for call in calls)


def test_a_view_is_used_inside_the_graph():
    assert "y1 + 1" in source_for("aten.unfold_backward.default")


def test_for_a_compiler_one_operand_is_made_inside_the_graph_and_returned():
    assert re.search(
        r"inner = x\d+.clone\(\).*\(inner, .*return .*inner", source_for("aten.index_put.default"), re.S
    )
    assert "inner" not in source_for("aten.index_put.default", path="export+decompose")


def test_for_a_compiler_one_call_writes_in_place_and_one_has_a_single_row():
    assert ".clone().addmm_(" in source_for("aten.addmm.default")
    assert any(len(call["mat1"]) == 1 and call.get("beta") for call in calls_of("aten.addmm.default"))


def test_an_optional_argument_is_also_left_out():
    calls = calls_of("aten.avg_pool2d.default")
    assert {call.get("divisor_override") is None for call in calls} == {True, False}


@pytest.mark.parametrize(
    ("entry", "flags"),
    [
        ("aten.avg_pool2d.default", {"ceil_mode": False, "count_include_pad": True}),
        ("aten.bucketize.Scalar", {"out_int32": False, "right": False}),
    ],
)
def test_two_flags_leave_their_defaults_together_and_each_alone(entry, flags):
    moved = {
        tuple(call.get(name, was) != was for name, was in flags.items()): call for call in calls_of(entry)
    }
    assert (True, True) in moved
    assert not any(moved[alone].get("divisor_override") for alone in ((True, False), (False, True)))


def test_a_random_operator_gets_one_call():
    with load_case(source_for("aten.randint_like.default")) as case:
        assert len(case.calls()) == 1


def test_every_argument_leaves_its_default_for_a_value_of_its_own():
    first = calls_of("aten.elu.default")[0]
    assert len({first["alpha"], first["scale"], first["input_scale"], 1}) == 4
    assert {call["step"] > call["size"] for call in calls_of("aten.unfold.default")} == {True, False}
    bounds = [(call.get("min_val"), call.get("max_val")) for call in calls_of("aten.hardtanh.default")[:3]]
    assert [(low < 0, high > 1) for low, high in bounds] == [(True, False), (False, True), (True, False)]
    assert {call["reduce"] for call in calls_of("aten.scatter_reduce.two")} == {
        "sum",
        "prod",
        "mean",
        "amax",
        "amin",
    }


def test_sizes_have_vectors_and_a_tail_and_reductions_are_also_long():
    shapes = [call["self"].shape for call in calls_of("aten.cumsum.default")]
    assert any(shape[-1] > 32 and shape[-1] % 8 for shape in shapes) and max(map(max, shapes)) > 4096


def test_later_calls_have_ties_halves_and_only_one_sign():
    operands = [(call["self"], call["other"]) for call in calls_of("aten.maximum.default")]
    floats = [(x, y) for x, y in operands if x.is_floating_point()]
    assert not any(torch.equal(x, y) for x, y in floats)
    assert any((x == y).any() and (x % 1 == 0.5).any() for x, y in floats)
    assert any((x < 0).all() and (y < 0).all() for x, y in floats)
    assert any((x > 0).all() and (y > 0).all() for x, y in floats)


def test_a_public_function_is_called_where_one_makes_the_call():
    assert "F.softplus(x1, beta=" in source_for("aten.softplus_backward.default")
    assert "torch.ops.prims.sin(" in source_for("prims.sin.default")


def test_a_backward_is_called_itself_where_there_are_no_gradients():
    assert "requires_grad" in source_for("aten.elu_backward.default")
    direct = source_for("aten.elu_backward.default", disable=("gradients",))
    assert "aten.elu_backward(" in direct and "requires_grad" not in direct


@pytest.mark.slow
def test_a_backward_decomposition_that_ignores_an_argument_is_caught(monkeypatch):
    from torch._inductor import decomposition

    operator, source = torch.ops.aten.softplus_backward.default, source_for("aten.softplus_backward.default")
    assert judge_source(source, TRAINED).verdict is Verdict.PASS
    table = decomposition.select_decomp_table()
    real = table[operator]
    monkeypatch.setitem(table, operator, lambda grad, x, beta, threshold: real(grad, x, beta, 20))
    assert judge_source(source, TRAINED).verdict is Verdict.FINDING


@pytest.mark.parametrize("step", [29, pytest.param(3, marks=pytest.mark.slow)])
def test_its_cases_run_eagerly(step):
    for index in range(0, 900, step):
        written = generate(0, index, GeneratorOptions(("compile",), enable=("sweep",)))
        with load_case(written.source) as case:
            assert all(case.model()(*call.args) is not None for call in case.calls())
        assert "sweep" in written.features


def moved_sample(operator, arguments):
    return sample_table.Sample(operator, aten_call.stem(operator), "f", arguments, False, (), (), (), ())


@pytest.mark.parametrize(
    ("dilation", "runs"), [([3, 1], True), ([4, 1], False), ([4], False), ([1, 4], True)]
)
def test_no_window_of_a_pool_steps_over_its_whole_input(dilation, runs):
    window = {"kernel_size": [2, 2], "padding": [1, 0], "dilation": dilation}
    sample = moved_sample("aten.max_pool2d_with_indices.default", {"self": Operand((1, 3, 19)), **window})
    assert (moves.run(sample, moves.Aim("float32", ())) is not None) == runs


@pytest.mark.parametrize(("r", "runs"), [(2, True), (7, False)])
def test_a_small_result_is_not_made_from_a_huge_grid(r, runs):
    sample = moved_sample("aten.combinations.default", {"self": Operand((8,)), "r": r})
    assert (moves.run(sample, moves.Aim("float32", ())) is not None) == runs


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_a_call_is_written_in_place_only_where_it_keeps_the_dtype(dtype):
    sample = moved_sample("aten.mvlgamma.default", {"self": Operand((3,), "", "range", (1, 5)), "p": 1})
    variant = Variant(sample, dtype, False, moves.run(sample, moves.Aim(dtype, ())).result)
    assert ("mvlgamma_(" in case_file([variant], 1, (), plans_memory=True)) == (dtype == "float32")


def test_it_can_be_aimed():
    options = GeneratorOptions(DECOMPOSE, enable=("sweep",), only_ops=("cumsum",), disable=("half",))
    written = [generate(0, index, options) for index in range(40)]
    assert {name for case in written for name in case.operators} == {"cumsum"}
    assert not any("torch.float16" in case.source for case in written)
    assert any("torch.bfloat16" in case.source for case in written)


def test_it_goes_with_no_other_feature():
    with pytest.raises(OptionsError, match="cases of its own"):
        validate(GeneratorOptions(enable=("sweep", "hooks")))


def test_an_aten_name_gets_the_calls_that_reach_it():
    options = GeneratorOptions(
        ("compile:backend=aot_eager_decomp_partition",), only_ops=("aten.elu_backward",)
    )
    validate(options)
    source = generate(0, 0, options).source
    assert "elu" in source and ("requires_grad" in source or "elu_backward" in source)
    with pytest.raises(ValueError, match="no call is known"):
        validate(GeneratorOptions(only_ops=("aten.no_such_operator",)))


def test_a_campaign_walks_it_only_on_a_swept_backend():
    sizes = [
        catalogue_size(GeneratorOptions((path,), enable=("sweep",)))
        for path in ("export+quantize", *DECOMPOSE)
    ]
    assert sizes[0] == 0 < sizes[1]
