import contextlib
import dataclasses
import re

import pytest
import torch

from torchtrip.generators.assembly import write_from
from torchtrip.generators.base import sandbox
from torchtrip.generators.base.chooser import SeededChooser
from torchtrip.generators.base.generated import Generated
from torchtrip.generators.base.journal import Reject
from torchtrip.generators.base.options import GeneratorOptions
from torchtrip.generators.generate import generate, mutate, neighbour
from torchtrip.generators.mutate import arguments, inputs, statements
from torchtrip.generators.mutate.draft import Draft
from torchtrip.oracles.eager.case import load_case

OPTIONS = GeneratorOptions(("compile:backend=eager",))
SOURCE = """import torch
class Model(torch.nn.Module):
    def forward(self, x, y):
        a = (x - y).permute(1, 0)
        b = a.unfold(0, 2, 2).sum(-1)
        return b * 0.5
def get_inputs():
    return [torch.randn(3, 6), torch.randn(3, 6)]
"""
DONOR = SOURCE.replace("(x - y).permute(1, 0)", "x.cumsum(-1)")


def drafts(mutator, tries=60, source=SOURCE):
    """Those that eager takes."""
    found = []
    with sandbox.isolated():
        for seed in range(tries):
            with contextlib.suppress(Reject):
                chooser = SeededChooser(seed, 0)
                mutator(draft := Draft(source, chooser), Draft(DONOR, chooser))
                draft.nans()
                found.append(draft)
    return found


def has(mutator, *texts):
    sources = [draft.source for draft in drafts(mutator, 200)]
    return all(any(text in source for source in sources) for text in texts)


def test_arguments_go_to_their_neighbours_and_operands_become_equal():
    assert has(arguments.change_argument, "unfold(0, 2, 3)", "b * -0.5", "(y - x)", "(x - x)", ".sum(0)")
    assert has(arguments.change_argument, "torch.zeros_like(")


def test_a_mode_stays_among_those_that_exist():
    call = "torch.grid_sampler_2d(x[None, None], y.view(1, 3, 3, 2), 1, 0, True)"
    found = drafts(arguments.change_argument, 200, SOURCE.replace("b * 0.5", call))
    modes = {re.search(r"\), (\S+), (\S+), \w+\)", draft.source).groups() for draft in found}
    assert {mode for pair in modes for mode in pair} == {"0", "1", "2"}


def test_a_literal_becomes_a_parameter_that_a_later_call_changes():
    found = drafts(arguments.pass_literal)
    assert {type(draft.inputs()[0].kwargs["t1"]) for draft in found} == {int, float}
    original = next(Draft(SOURCE, None).results())
    for draft in found:
        first, later = draft.inputs()
        assert first.kwargs != later.kwargs and next(draft.results()).shape == original.shape


def test_a_variant_is_returned_beside_the_original():
    variants = drafts(arguments.add_variant)
    assert variants and all(
        "return (b * 0.5, t1)" in d.source and "unfold(0, 2, 2).sum(-1)" in d.source for d in variants
    )


def test_inputs_reach_the_boundaries():
    def firsts(mutator, call=0):
        return [draft.inputs()[call].args[0] for draft in drafts(mutator)]

    later = firsts(inputs.add_boundary_call, -1)
    assert any((x < 0).all() for x in later) and any((x % 1 == 0.5).any() for x in later)
    sizes = {size for x in firsts(inputs.change_size) for size in x.shape}
    assert sizes & {15, 17, 31, 33} and max(sizes) > 4096
    assert {torch.float16, torch.int64} <= {x.dtype for x in firsts(inputs.change_dtype)}
    assert not all(x.is_contiguous() for x in firsts(inputs.change_layout))
    assert all(x.requires_grad and x.is_leaf for x in firsts(inputs.add_gradients))


@pytest.mark.parametrize("held", ["self.w = torch.nn.Parameter({})", "self.register_buffer('w', {})"])
def test_a_weight_gets_other_layouts_and_keeps_its_values(held):
    init = f"    def __init__(self):\n        super().__init__()\n        {held}\n    def forward"
    source = SOURCE.replace("    def forward", init.format("torch.arange(18.0).view(3, 6)"))
    weights = [draft.weights()[0] for draft in drafts(inputs.change_weight_layout, source=source)]
    assert any(w.storage_offset() for w in weights) and any(w.stride(0) == 1 for w in weights)
    assert all(w.flatten().tolist() == list(range(18)) for w in weights)


def test_a_division_can_become_one_of_integers():
    source = SOURCE.replace("x - y", "torch.div(x, y, rounding_mode='trunc')").replace("3, 6", "30, 6")
    calls = [draft.inputs()[0] for draft in drafts(inputs.change_dtype, source=source)]
    assert any(not (call.args[0].is_floating_point() or call.args[1].is_floating_point()) for call in calls)


def test_narrowing_drops_what_the_kept_results_do_not_need():
    source = SOURCE.replace("return b * 0.5", "c = y.exp()\n        return a, b, c")
    narrowed = {draft.source: draft for draft in drafts(statements.keep_some_results, source=source)}
    (only_c,) = (draft for text, draft in narrowed.items() if "exp" in text)
    assert len(narrowed) == 3 and "permute" not in only_c.source and len(only_c.inputs()[0].args) == 1


def test_statements_are_added_dropped_and_spliced():
    assert has(statements.splice, "t1 = b.cumsum(-1)")
    assert has(statements.return_intermediate, "return (b * 0.5, a)")
    assert has(statements.insert_statement, "a = a.flip(0)") and has(statements.drop_statement, "b = a\n")


def test_a_tape_writes_its_program_again_and_a_new_last_statement_keeps_the_others():
    case = generate(0, 0, dataclasses.replace(OPTIONS, ops=6, only_ops=("sin", "cos", "tanh", "exp")))
    assert write_from(case.tape) == case
    tapes = (dataclasses.replace(case.tape, statements=(*case.tape.statements[:-1], n)) for n in range(8))
    others = [write_from(tape).operators for tape in tapes]
    assert {each[:5] for each in others} == {case.operators[:5]} and len(set(others)) > 1


@pytest.mark.parametrize("index", range(6))
def test_a_mutant_is_a_new_valid_case_and_the_same_each_time(index):
    parent = Generated(SOURCE)
    mutant = mutate(1, index, parent, Generated(DONOR), OPTIONS)
    assert mutant == mutate(1, index, parent, Generated(DONOR), OPTIONS) != parent
    with load_case(mutant.source) as case:
        for call in case.calls():
            case.model()(*call.args)


def test_a_seed_that_this_torch_cannot_run_gives_a_new_program():
    parent = Generated(SOURCE.replace(".permute", ".no_such_method"))
    assert mutate(1, 0, parent, parent, OPTIONS) == generate(1, 0, OPTIONS)


def test_no_mutant_has_a_size_that_contradicts_its_scale():
    source = (
        "import torch\nclass Model(torch.nn.Module):\n    def forward(self, x):\n"
        "        return torch.ops.aten.upsample_nearest1d(x, [8], 2.0)\n"
        "def get_inputs():\n    return [torch.randn(1, 2, 4)]\n"
    )
    mutants = [neighbour(at, source, GeneratorOptions(("export",))) for at in range(20)]
    assert any(mutants) and not any(Draft(each, None).is_ill_formed() for each in filter(None, mutants))
