"""Guided campaigns on the fake executor, where each operator is one function of Dynamo."""

import dataclasses
from pathlib import Path

import pytest
from fake_executor import OPERATORS, Bug, FakeExecutor, program

from torchtrip import Stage
from torchtrip.generators.base.generated import Generated
from torchtrip.harness.campaign import loop, new_cases
from torchtrip.harness.campaign import sources as sources_module
from torchtrip.harness.campaign.backlog import Backlog
from torchtrip.harness.campaign.fuzzing import Run
from torchtrip.harness.campaign.guide import Guide
from torchtrip.harness.campaign.settings import Settings
from torchtrip.harness.campaign.versus import Versus
from torchtrip.harness.cli import change
from torchtrip.harness.reports import overview
from torchtrip.harness.seeds import store
from torchtrip.harness.seeds.pool import Seed, SeedPool
from torchtrip.harness.triage.known_entries import KnownEntries
from torchtrip.harness.workers.baseline import AgainstBaseline
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.verdicts import Kind, Verdict

PATH, POOL = "export", Path("corpus/.work/pool.json.gz")
FUNCTIONS = {f"torch/export/ops.py:{name}": 2 for name in (*OPERATORS, "relu", "never")}
_CASES = 60


@pytest.fixture
def guided(fake, fake_interpreters, monkeypatch, torchtrip):
    """Runs a campaign that is limited by time, and stops it after a number of cases."""
    stage = Stage(PATH, "module", "exported", warm_up=print)
    fake.build = dataclasses.replace(fake.build, stages=(stage.info,))
    fake_interpreters.has_speed_patches, run = True, fake.run

    def covering(request):
        ran = {name: 1 for name in FUNCTIONS if f".{name.partition(':')[2]}(" in request.input.source}
        return dataclasses.replace(run(request), reached=ran if request.lines else {})

    fake.run = covering
    fake.call = lambda service, request, **_: {
        "function_sizes": {"export": FUNCTIONS},
        "record": {"runs": True},
    }.get(service)
    fake_interpreters.generator.mutate = lambda seed, index, parent, *_: Generated(
        parent.source + "# mutant\n"
    )
    monkeypatch.setattr(store, "SHIPPED", Path("shipped"))
    tick = loop.Campaign._tick

    def counting(self):
        tick(self)
        self.tally.seconds += 1000 * (self.tally.cases >= _CASES)

    monkeypatch.setattr(loop.Campaign, "_tick", counting)

    def campaign(*more):
        fake.requests.clear()
        return torchtrip("fuzz", "--paths", PATH, "--time", 100, "--jobs", 1, "--json", "out.json", *more)

    return campaign


def relu(build="another", torch="2.9.0", path=PATH):
    return Seed(Generated(program("relu")), path, torch, build, 1.0, {"torch/export/ops.py:relu": 1})


def sources(fake):
    return [request.input.source for request in fake.requests]


def test_a_campaign_keeps_seeds_for_all_that_it_reached_and_mutates_them(guided, fake):
    run = guided("--seed", 1).json()
    seeds = SeedPool(store.read(POOL))
    assert (
        len(seeds.known("2.9.0")) == len(OPERATORS) >= len(seeds) == sum(run["paths"][PATH]["seeds"].values())
    )
    assert any(source.endswith("# mutant\n") for source in sources(fake))
    coverage = run["coverage"]["export"]
    assert (coverage["run"], coverage["lines"]) == (len(OPERATORS), 2 * len(FUNCTIONS))
    assert set(coverage["never_run"]) == {"torch/export/ops.py:relu", "torch/export/ops.py:never"}
    assert run["timeline"][-1]["lines"] == {"export": len(OPERATORS)}


def test_seeds_are_replayed_once_on_each_build(guided, fake):
    store.add(store.SHIPPED, [relu()])
    guided("--seed", 1)
    assert sources(fake)[0] == program("relu")
    guided("--seed", 1)
    assert program("relu") not in sources(fake)
    assert store.read(store.SHIPPED) == [relu()]


@pytest.mark.parametrize("flags", [("--no-guide",), ("--no-shipped-pool",), ("--ops", 2), ("--cases", 9)])
def test_other_campaigns_take_no_shipped_seed(guided, fake, flags):
    store.add(store.SHIPPED, [relu()])
    assert guided(*flags).status == 0 and not any("relu" in source for source in sources(fake))


def test_a_seed_that_now_fails_is_a_finding_and_stays_due(guided, fake):
    store.add(store.SHIPPED, [relu()])
    fake.bugs = [Bug(("relu",), PATH)]
    ran = guided("--seed", 1)
    assert ran.status == 1 and "relu" in ran.json()["findings"][0]["code"]
    assert not any("relu" in seed.case.source for seed in store.read(POOL))


def test_shards_share_out_the_seeds(guided, fake):
    seeds = [dataclasses.replace(relu(), case=Generated(program("relu") + f"# {n}\n")) for n in range(6)]
    store.add(store.SHIPPED, seeds)
    replayed = []
    for shard in ("1/2", "2/2"):
        guided("--shard", shard, "--pool", shard[0])
        replayed.append({seed.case.source for seed in seeds} & set(sources(fake)))
    assert all(replayed) and sum(map(len, replayed)) == len(replayed[0] | replayed[1]) == 6


def test_reports_show_coverage_and_join_that_of_shards(guided, torchtrip):
    store.add(store.SHIPPED, [relu()])
    guided("--json", "one.json")
    guided("--json", "two.json", "--no-shipped-pool", "--pool", "other")
    assert torchtrip("report", "two.json", "one.json").status == 0
    assert "44% (8 of 18) | `torch/export/ops.py:never` |" in Path("reports/summary.md").read_text()
    torchtrip("report", "one.json")
    assert 'class="growth"' in Path("reports/index.html").read_text()


@pytest.fixture
def guide(fake):
    made = Guide(SeedPool(), Settings(seed=1))
    made.add_path(PATH, fake.build, [PATH])
    return made


def test_the_case_of_a_batch_that_has_the_signal_becomes_the_seed(guide):
    cases = tuple(Generated(program(name), (name,)) for name in ("sin", "erf", "cos"))
    guide.note(Run(PATH, {"f:erf": 1, "f:shared": 1}, cases, is_joined=True), "generated")
    (candidate,) = guide.take_candidates(PATH, 5)
    assert candidate.cases[0] == cases[1]
    assert guide.settle(PATH, candidate, [Run(PATH, {"f:erf": 1}, cases[1:2])])
    assert [seed.signal for seed in guide.pool] == [{"f:erf": 1}]
    assert guide.take_candidates(PATH, 1)[0].new == {"f:shared": 1}


def test_signal_that_does_not_repeat_gives_no_seed_and_is_soon_ignored(guide):
    case = (Generated(program("sin")),)
    for _ in range(2):
        guide.note(Run(PATH, {"f:fills_a_cache": 1}, case), "generated")
        assert not guide.settle(PATH, guide.take_candidates(PATH, 1)[0], [Run(PATH, {}, case)])
    guide.note(Run(PATH, {"f:fills_a_cache": 1}, case), "generated")
    assert not guide.take_candidates(PATH, 1) and not len(guide.pool)


def test_a_catalogues_case_takes_lines_over_from_a_seed_that_only_passes_through(guide):
    passing, own, again = (Generated(name, catalogue=name.strip("_") and "sweep") for name in "_ab")
    reached = {"f:unfold": 3, "lowerings: unfold": 1}
    assert guide.note(Run(PATH, reached | {"f:scheduler": 1}, (passing,)), "generated")
    assert guide.note(Run(PATH, reached, (own,)), "sweep")
    assert not guide.note(Run(PATH, reached, (again,)), "sweep")
    packed = {seed.case: set(seed.signal) for seed in guide.pool.packed()}
    assert packed[passing] == {"f:scheduler"} and "f:unfold" in packed[own] and len(packed) == 2
    # Another catalogue varies other things about the same lines.
    other = Generated("c", catalogue="mined-patterns")
    assert guide.note(Run(PATH, reached, (other,)), "mined-patterns")
    assert {seed.case for seed in guide.pool.packed()} == {passing, own, other}


def test_seeds_that_own_no_lines_run_last_on_their_path_and_at_half_the_pace(fake):
    idle = [Seed(Generated(f"{n}"), PATH, "2.9.0", "another", 1.0, {"lowerings: add": 1}) for n in range(99)]
    others = [dataclasses.replace(relu(path="compile"), case=Generated(f"{n}")) for n in range(100)]
    guide, spent = Guide(SeedPool([*idle, relu(), *others]), Settings()), {PATH: 0, "compile": 0}
    for path in spent:
        guide.add_path(path, fake.build, list(spent))
    assert guide.unreplayed[PATH][-1] == relu()
    while guide.unreplayed["compile"]:
        guide.take_seeds(path := guide.furthest_behind(spent.get), 1)
        spent[path] += 1
    assert spent[PATH] == pytest.approx(50, abs=2)


def test_a_compiler_gets_no_new_case_until_its_seeds_have_run(guided, fake, monkeypatch):
    monkeypatch.setattr(new_cases, "_SEEDS_SHARE", 0.01)
    seeds = [dataclasses.replace(relu(), case=Generated(f"{program('relu')}# {n}\n")) for n in range(40)]
    store.add(store.SHIPPED, seeds)
    guided("--seed", 1)
    ran = list(dict.fromkeys(sources(fake)))
    assert set(ran[:40]) == {seed.case.source for seed in seeds} and ran[40:]


@pytest.mark.parametrize(("torch", "status"), [("2.9.0", 3), ("2.16.0", 0)])
def test_an_unreduced_failure_of_a_seed_of_this_release_is_no_pass(guided, fake, monkeypatch, torch, status):
    store.add(store.SHIPPED, [relu(torch=torch)])
    fake.bugs = [Bug(("relu",), PATH)]
    monkeypatch.setattr(Backlog, "take_urgent", lambda *_: None)
    monkeypatch.setattr(Backlog, "take", lambda *_, **__: None)
    ran = guided("--seed", 1)
    assert ran.status == status and ("1 seed failed here" in ran.err) == bool(status)


def test_after_a_first_bug_a_long_reduction_waits_for_the_seeds(guided, fake, monkeypatch):
    monkeypatch.setattr(sources_module, "_TRIAGE_SECONDS", -1)
    fake.bugs = [Bug(("relu",), PATH), Bug(("sqrt",), PATH, Kind.SHAPE)]
    cases = [*(f"{program('sin')}# {n}\n" for n in range(30)), program("sqrt", "cos"), program("relu", "cos")]
    monkeypatch.setattr(
        Guide, "take_seeds", lambda self, path, count: [self.unreplayed[path].pop() and due.pop()]
    )
    store.add(store.SHIPPED, due := [dataclasses.replace(relu(), case=Generated(each)) for each in cases])
    run = guided("--seed", 1).json()
    assert sorted(finding["operators"] for finding in run["findings"]) == [["relu"], ["sqrt"]]
    ran = sources(fake)
    first, second = (
        next(at for at, each in enumerate(ran) if name in each and "cos" not in each)
        for name in ("relu", "sqrt")
    )
    assert first < ran.index(cases[0]) < second


def test_a_repeat_that_waits_does_not_let_a_long_reduction_go_before_the_seeds(guided, fake, monkeypatch):
    monkeypatch.setattr(sources_module, "_TRIAGE_SECONDS", -1)
    monkeypatch.setattr(sources_module, "_MOST_FOR_THE_REST", 0)
    fake.bugs = [Bug(("relu",), PATH), Bug(("sqrt",), PATH, Kind.SHAPE)]
    failing = program("sqrt", "cos", "abs"), program("sqrt", "cos"), program("relu", "cos")
    cases = [*(f"{program('sin')}# {n}\n" for n in range(50)), *failing]
    monkeypatch.setattr(
        Guide, "take_seeds", lambda self, path, count: [self.unreplayed[path].pop() and due.pop()]
    )
    store.add(store.SHIPPED, due := [dataclasses.replace(relu(), case=Generated(each)) for each in cases])
    triage, seeds_left = sources_module.Sources._triage, []

    def noting(self, raw, is_leftover):
        seeds_left.extend([len(due)] * is_leftover)
        assert len(seeds_left) < 50
        return triage(self, raw, is_leftover)

    monkeypatch.setattr(sources_module.Sources, "_triage", noting)
    guided("--seed", 1)
    assert set(seeds_left) == {0}


@pytest.mark.parametrize(("torch", "status"), [("2.9.0", 1), ("2.16.0", 0)])
def test_no_known_cause_excuses_a_seed_of_this_release(guided, fake, monkeypatch, torch, status):
    store.add(store.SHIPPED, [relu(torch=torch)])
    fake.bugs = [Bug(("relu",), PATH)]
    monkeypatch.setattr(KnownEntries, "cause_of", lambda self, new: "older")
    ran = guided("--seed", 1)
    (finding,) = ran.json()["findings"]
    assert (ran.status, finding["same_cause_as"]) == (status, None if status else "older")


def test_a_pool_that_is_named_gets_seeds_under_generator_options(guided, fake):
    store.add(store.SHIPPED, [relu()])
    guided("--ops", 2, "--pool", "own")
    assert store.read(Path("own")) and not any("relu" in source for source in sources(fake))
    again = guided("--ops", 2, "--pool", "own").json()
    assert not sum(again["paths"][PATH]["seeds"].values())


def test_seeds_of_a_path_that_is_left_out_go_to_one_with_their_compiler(fake):
    seeds = [relu(path="compile"), dataclasses.replace(relu(path="export+onnx"), case=Generated("onnx"))]
    guide, paths = Guide(SeedPool(seeds), Settings()), ["compile:backend=eager", "compile:codegen=triton"]
    for path in paths:
        guide.add_path(path, fake.build, paths)
    assert guide.unreplayed == {paths[0]: [], paths[1]: seeds[:1]}


@pytest.fixture
def against(fake, fake_interpreters, monkeypatch):
    """The fake build becomes a change of a second one."""
    old = FakeExecutor()
    fake_interpreters.executors = [AgainstBaseline(fake, old)]
    monkeypatch.setattr(change, "examine", lambda *_: Versus(old.build, is_change=True))
    return old


def test_a_regression_is_saved_at_once_reduced_later_and_fails_every_run(torchtrip, fake, against):
    fake.bugs, against.bugs = [Bug(("erf",)), Bug(("cos",))], [Bug(("cos",))]
    for status in ("new", "regressed"):
        ran = torchtrip(
            "fuzz", "--baseline", "old", "--paths", "trace", "--cases", 14, "--seed", 1, "--json", "out.json"
        )
        (finding,) = ran.json()["findings"]
        assert (ran.status, finding["status"], finding["operators"]) == (1, status, ["erf"])
        assert finding["file"] in ran.out and not list(Path("corpus").glob("*/case.py"))


def test_a_worse_case_that_there_was_no_time_to_confirm_is_no_pass(torchtrip, fake, against, monkeypatch):
    fake.bugs = [Bug(("erf",))]
    monkeypatch.setattr(Backlog, "take_urgent", lambda *_: None)
    ran = torchtrip("fuzz", "--baseline", "old", "--paths", "trace", "--cases", 14, "--seed", 1)
    assert ran.refused("no time left", status=3)


@pytest.mark.parametrize(("operators", "status"), [((), 3), (("erf",), 0)])
def test_failures_that_wait_are_no_pass_where_they_outnumber_the_passes(
    guided, fake, monkeypatch, operators, status
):
    fake.bugs = [Bug(operators, PATH)]
    monkeypatch.setattr(Backlog, "take", lambda *_, **__: None)
    ran = guided("--seed", 1, "--no-guide")
    assert ran.status == status and ("most cases failed" in ran.err) == bool(status)
    assert "not reduced yet" in overview.headline(ran.json())


def test_a_seed_that_runs_into_a_known_bug_fails_the_run_once(guided, fake):
    fake.bugs = [Bug(("relu",), PATH)]
    store.add(store.SHIPPED, [relu(torch="2.16.0")])
    assert guided("--seed", 1).json()["findings"][0]["status"] == "new"
    store.add(store.SHIPPED, [relu()])
    ran = guided("--seed", 1)
    assert (ran.status, ran.json()["findings"][0]["status"]) == (1, "regressed")
    assert guided("--seed", 1).status == 0


def test_a_seed_that_has_fallen_is_still_known_for_one_in_the_next_campaign(guided, fake, monkeypatch):
    store.add(store.SHIPPED, [relu()])
    fake.bugs = [Bug(("relu",), PATH)]
    with monkeypatch.context() as idle:
        idle.setattr(Backlog, "take_urgent", lambda *_: None)
        idle.setattr(Backlog, "take", lambda *_, **__: None)
        guided("--seed", 1)
    monkeypatch.setattr(KnownEntries, "cause_of", lambda self, new: "older")
    assert guided("--seed", 1, "--no-shipped-pool").status == 1


@pytest.mark.parametrize(("rule", "recorded"), [("time-limit", []), ("refused", [False])])
def test_a_seed_that_was_not_compared_has_not_passed(guided, fake, rule, recorded):
    store.add(store.SHIPPED, [relu()])
    run = fake.run

    def refusing(request):
        result = Result(request.path, Verdict.INCONCLUSIVE, rule=rule)
        outcome = run(request)
        return dataclasses.replace(outcome, result=result) if "relu" in request.input.source else outcome

    fake.run = refusing
    guided("--seed", 1)
    assert [seed.has_passed for seed in store.read(POOL) if seed.case == relu().case] == recorded
