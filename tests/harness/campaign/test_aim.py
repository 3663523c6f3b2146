import dataclasses
import random

import pytest

from torchtrip.generators.base.generated import Generated
from torchtrip.generators.base.options import GeneratorOptions
from torchtrip.generators.mined.register import Catalogue
from torchtrip.harness.campaign.aim import Aim
from torchtrip.harness.campaign.fuzzing import Run
from torchtrip.harness.campaign.guide import Guide
from torchtrip.harness.campaign.settings import Settings
from torchtrip.harness.seeds.pool import Seed, SeedPool
from torchtrip.oracles.stages import registry
from torchtrip.oracles.types.change import Changed

NAMES = ("add", "addmm", "elu", "elu_backward", "floor_divide", "leaky_relu", "max_pool2d", "max_pool3d")
CATALOGUE = Catalogue("", "", lambda options: NAMES, print, lambda name: [name])


def seed(path, function, number=0):
    return Seed(Generated(f"# {number}"), path, "2.9.0", "another", 1.0, {function: 1})


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (Changed("lowering.py", "elu_backward"), ["elu_backward"]),
        (Changed("core.py", "aten_elu"), ["elu"]),
        (Changed("cpp.py", "Overrides.floordiv"), ["floor_divide"]),
        (Changed("lowering.py", "_max_poolnd"), ["max_pool2d", "max_pool3d"]),
        (Changed("op_leaky_relu.py", "Visitor.define_node"), ["leaky_relu"]),
        (Changed("lowering.py", "_helper", callers=("lowering.py:addmm#2",)), ["addmm"]),
        (Changed("lowering.py", "_#7", operators=("aten.add", "aten.elu")), ["add", "elu"]),
        (Changed("promote.py", "Pass.call", operators_nearby=("aten.addmm",)), ["addmm"]),
        (Changed("", "aten.elu", operators=("aten.elu",)), ["elu"]),
        (Changed("scheduler.py", "Scheduler.can_fuse"), []),
    ],
)
def test_a_catalogue_keeps_to_the_items_that_are_named_like_a_change(change, expected):
    assert CATALOGUE.walked(GeneratorOptions(near=Aim([change]).words)) == expected


def test_a_function_that_no_seed_runs_gets_the_paths_that_run_its_file(fake):
    build = dataclasses.replace(fake.build, stages=tuple(stage.info for stage in registry.all_stages()))
    file = "torch/_inductor/freezing.py"
    seeds = [seed("compile:freezing=true", f"{file}:other", number) for number in range(30)]
    aim = Aim([Changed(file, "new", signal=((f"{file}:new", 1),))])
    assert "compile:freezing=true" in aim.paths(seeds, build)
    assert aim.paths([*seeds, seed("compile", f"{file}:new")], build)[0] == "compile"


def test_seeds_share_out_time_by_their_number_so_that_cheap_ones_finish_first(fake):
    costs, spent = {"export": 0.1, "compile": 3.0}, {"export": 0.0, "compile": 0.0}
    guide = Guide(SeedPool(seed(path, "f", n) for path in costs for n in range(100)), Settings())
    for path in costs:
        guide.add_path(path, fake.build, list(costs))
    while guide.unreplayed["export"]:
        guide.take_seeds(path := guide.furthest_behind(spent.get), 1)
        spent[path] += costs[path]
    assert 90 < len(guide.unreplayed["compile"]) < 100


def test_a_walk_begins_with_what_no_seed_reaches_and_still_has_every_item(fake):
    reached = {f"Inductor, Inductor lowerings: {name}": 1 for name in NAMES[2:]}
    elsewhere = {f"ONNX export, ONNX translations: {NAMES[0]}": 1}
    pool = SeedPool(
        [Seed(Generated("", catalogue="sweep"), "compile", "2.9.0", "", 1.0, reached | elsewhere)]
    )
    guide = Guide(pool, Settings())
    guide.add_path("compile", fake.build, ["compile"])
    walk = dataclasses.replace(
        CATALOGUE, write=lambda name, *_: Generated(name), entries=lambda name, _: {name}
    )
    for number in range(5):
        order = [
            walk.case(number, at, None, GeneratorOptions(), guide.entries("compile", "sweep")).source
            for at in range(8)
        ]
        assert sorted(order[:2]) == ["add", "addmm"] and sorted(order) == list(NAMES)
    rounds = dataclasses.replace(walk, write=lambda name, round_, *_: Generated(str(round_)))
    seeded = guide.entries("compile", "sweep")
    assert [
        rounds.case(1, at, None, GeneratorOptions(rounds_skipped=2), seeded).source for at in range(8)
    ] == [*"00222222"]


def test_the_seed_that_runs_a_change_goes_before_any_number_that_do_not(fake):
    file = "torch/_inductor/freezing.py"
    paths = ["compile", "compile:freezing=true"]
    seeds = [*(seed(paths[0], f"{file}:other", n) for n in range(100)), seed(paths[1], f"{file}:f", 100)]
    guide = Guide(SeedPool(seeds), Settings(), Aim([Changed(file, "f", signal=((f"{file}:f", 1),))]))
    for path in paths:
        guide.add_path(path, fake.build, paths)
    assert guide.furthest_behind({paths[0]: 0, paths[1]: 50}.get) == paths[1]


@pytest.mark.parametrize(("is_released", "due"), [(False, 1), (True, 0)])
def test_between_releases_no_time_goes_to_seeds_that_the_new_one_has_passed(fake, is_released, due):
    own = dataclasses.replace(seed("compile", "f"), torch=str(fake.build.release))
    guide = Guide(SeedPool([own]), Settings())
    guide.add_path("compile", fake.build, ["compile"], is_released)
    assert len(guide.unreplayed["compile"]) == due


def test_a_program_that_is_a_seed_of_two_paths_counts_as_the_nearer(fake):
    name, path = "torch/_inductor/a.py:f", "compile:codegen=triton"
    seeds = [seed(path, name), seed("compile", "torch/_inductor/a.py:other"), seed(path, name + "2", 1)]
    guide = Guide(SeedPool(seeds), Settings(), Aim([Changed(*name.split(":"), signal=((name, 1),))]))
    guide.add_path(path, fake.build, [path])
    assert guide.take_seeds(path, 1) == seeds[:1]


def test_the_case_that_takes_a_rare_branch_of_a_change_is_mutated_most():
    aim, cases = Aim([Changed("a.py", "f", signal=(("a.py:f", 1),))]), [Generated(c) for c in "abcdefghij"]
    for case in cases:
        aim.note(Run("compile", {"a.py:f": 0b11 if case is cases[3] else 0b01}, (case,)))
    assert 0.4 < aim.parents("compile", 500, random.Random(0)).count(cases[3]) / 500 < 0.65
