import itertools

import pytest
import torch

from torchtrip.generators.base import sandbox
from torchtrip.generators.base.chooser import SeededChooser
from torchtrip.generators.base.journal import Reject
from torchtrip.generators.base.options import GeneratorOptions, OptionsError
from torchtrip.generators.generate import validate
from torchtrip.generators.mined.patterns import PATTERNS, cases, instances, neighbours, sketch
from torchtrip.oracles.eager.case import load_case
from torchtrip.oracles.run.judge import judge_source
from torchtrip.oracles.stages.compile import inductor_patterns, inductor_rewrites
from torchtrip.oracles.stages.registry import why_unavailable
from torchtrip.oracles.types.change import Changed
from torchtrip.oracles.types.rewrite import Hole, Node, Rewrite


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(cases, "_folder", lambda: tmp_path)


def rewrite(*outputs, **fields):
    return Rewrite("example", "example", "", outputs, **fields)


def item(path, name):
    if reason := why_unavailable(path):
        pytest.skip(reason)
    return next(each for each in PATTERNS.items(GeneratorOptions((path,))) if name in each.rewrite.name)


def written(path, found, round_=0):
    return PATTERNS.write(found, round_, SeededChooser(0, round_), GeneratorOptions((path,))).source


def test_the_holes_of_a_tree_are_filled_so_that_eager_takes_it():
    tree = Node("aten.add", (Node("aten.convolution", is_open=True), Hole("other")))
    with sandbox.isolated():
        sketch = instances.draw(rewrite(tree, constants=True), SeededChooser(0, 0))
        assert sketch.run()[sketch.outputs[0]].dim() == 4
    assert {"convolution", "add"} <= {step.operator for step in sketch.steps.values()}
    assert {each.is_constant for each in sketch.tensors.values()} == {False, True}


def test_an_instance_has_its_optional_tensors_and_a_neighbour_lacks_them():
    def has_bias(sketch):
        return any("bias" in step.kwargs for step in sketch.steps.values())

    tree = rewrite(Node("aten.conv2d", is_open=True))
    with sandbox.isolated():
        drawn = [instances.draw(tree, SeededChooser(0, number)) for number in range(12)]
        assert all(map(has_bias, drawn))
        assert not all(map(has_bias, neighbours.near(drawn[0], SeededChooser(0, 0), dtypes=False)))


def test_neighbours_have_a_second_user_and_permutations_that_are_equal_but_not_inverse():
    tree = Node("aten.permute", (Node("aten.permute", (Hole("x"), Hole("first"))), Hole("second")))

    def orders(sketch):
        return [step.args[1] for step in sketch.steps.values()]

    with sandbox.isolated():
        drawn = (instances.draw(rewrite(tree), SeededChooser(0, number)) for number in itertools.count())
        sketch = next(each for each in drawn if orders(each) == [[1, 2, 0], [2, 0, 1]])
        near = list(neighbours.near(sketch, SeededChooser(0, 0), dtypes=True))
    assert sketch not in near
    assert any(orders(each) in ([[1, 2, 0]] * 2, [[2, 0, 1]] * 2) for each in near[:3])
    assert any(len(each.outputs) == 2 for each in near)


def test_a_number_that_a_search_function_computes_is_varied():
    def scaled(x):
        return (x / x.size(-1) ** 0.5).softmax(-1)

    with sandbox.isolated():
        example = rewrite(function=scaled, examples={"x": torch.empty(1024, 128)})
        sketch = instances.draw(example, SeededChooser(0, 0))
        near = itertools.islice(neighbours.near(sketch, SeededChooser(0, 0), dtypes=True), 3)
        divisors = {next(iter(each.steps.values())).args[1] for each in (sketch, *near)}
    assert max(sketch.tensors["x0"].shape) <= 8
    assert len(divisors) > 1


def test_a_path_without_patterns_has_no_items():
    for path in "trace", "compile:backend=eager", "export+aoti":
        assert not PATTERNS.items(GeneratorOptions((path,)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("compile", "pointless_permute_pair"),
        ("compile", "_sfdp_pattern_1_inference"),
        ("compile", "merge_splits"),
        ("compile:freezing=true", "fn: relu(_convolution_pointwise"),
        ("export+onnx", "FuseSuccessiveClipRelu"),
    ],
)
def test_the_first_case_fires_its_pattern(path, name):
    found = item(path, name)
    with load_case(written(path, found)) as case:
        assert found.fires(found.rewrite, case)


@pytest.mark.slow
def test_the_first_case_shows_no_layout_and_some_later_ones_do():
    def has_fresh_results(round_):
        with load_case(written("compile", item("compile", "merge_splits"), round_)) as case:
            arguments = case.calls()[0].args
            results = case.model()(*arguments)
        memory = [x.untyped_storage().data_ptr() for x in (*arguments, *results)]
        return len(set(memory)) == len(memory) and all(x.stride() == (1,) for x in results)

    assert has_fresh_results(0) and {has_fresh_results(round_) for round_ in range(1, 9)} == {False, True}


@pytest.mark.slow
def test_a_pattern_that_is_new_is_read_and_its_wide_condition_is_found(monkeypatch):
    item("compile", "pointless_permute_pair")
    from torch._inductor import pattern_matcher as matcher
    from torch._inductor.fx_passes import post_grad

    added, cumsum = matcher.PatternMatcherPass(), torch.ops.aten.cumsum.default
    twice = matcher.CallFunction(
        cumsum, matcher.CallFunction(cumsum, matcher.Arg(), matcher.Arg()), matcher.Arg()
    )

    @matcher.register_graph_pattern(twice, pass_dict=added)
    def merge_sums(match, x, first, second):
        # It is right only where the two dimensions are equal.
        match.replace_by_example(lambda x: x.cumsum(first).cumsum(first), [x])

    monkeypatch.setattr(post_grad, "pass_patterns", [*post_grad.pass_patterns, added])
    monkeypatch.setattr(inductor_patterns, "registered", inductor_patterns.registered.__wrapped__)
    new = next(each for each in inductor_rewrites._rewrites.__wrapped__() if "merge_sums" in each.name)
    source = written("compile", cases.Item(new, inductor_rewrites.fires))
    with torch._inductor.config.patch(fx_graph_cache=False):
        assert judge_source(source, "compile").verdict == "finding"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "family"),
    [
        ("pointless_view_pair", "joint_graph.pointless_view_pair"),
        ("_sfdp_replacement_2", "fuse_attention._sfdp_pattern_2"),
        ("is_valid_addmm_fusion", "post_grad.addmm"),
    ],
)
def test_a_changed_handler_replacement_or_condition_leads_to_its_pattern(function, family):
    item("compile", "")
    options = GeneratorOptions(("compile",), near=(Changed("passes.py", function).words,))
    assert {each.rewrite.family for each in PATTERNS.walked(options)} == {family}


def test_a_catalogue_with_nothing_for_the_paths_is_refused_at_once():
    with pytest.raises(OptionsError, match="has nothing for these paths"):
        validate(GeneratorOptions(("trace",), enable=("mined-patterns",)))


def test_no_step_is_a_call_that_eager_takes_only_unchecked():
    options = {"bias": sketch.Ref("bias"), "training": True}
    step = sketch.Step("torch.nn.functional.batch_norm", (sketch.Ref("x"), None, None), options)
    x = torch.randn(2, 3, 4)
    assert sketch.evaluate(step, {"x": x, "bias": torch.ones(3)}).shape == x.shape
    with pytest.raises(Reject):
        sketch.evaluate(step, {"x": x, "bias": torch.ones(1, 3, 1)})
