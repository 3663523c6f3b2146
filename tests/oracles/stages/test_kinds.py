"""A planted fault shows that each kind of finding can fire. Crashes and hangs need the harness's workers."""

import pytest
import torch

from torchtrip import Stage
from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.compat import jit
from torchtrip.oracles.eager.case import load_case
from torchtrip.oracles.run.path_run import run_path
from torchtrip.oracles.types.stage import Aspect
from torchtrip.oracles.types.verdicts import Kind, Rank, Verdict

STATE = 'self.register_buffer("total", torch.zeros(4))'
CALLS = ("torch.randn(4, requires_grad=True).clone()", "torch.randn(5)")
# Eager's forward, the backend's, and the aspect whose loss excuses the difference.
FAULTS = {
    Kind.VALUE: ("return x * 2", "return x * 3", None),
    Kind.DTYPE: ("return x * 2", "return x.double() * 2", None),
    Kind.SHAPE: ("return x * 2", "return x[None] * 2", None),
    Kind.STRUCTURE: ("return [x * 2]", "return {0: x * 2}", Aspect.STRUCTURE),
    Kind.MUTATION: ("return x.detach().mul_(2).sum()", "return x.detach().mul(2).sum()", Aspect.MUTATION),
    Kind.STATE: ("self.total += 1\nreturn x * 2", "return x * 2", Aspect.STATE),
    Kind.ALIASING: ("return x[1:]", "return x[1:].clone()", Aspect.ALIASING),
    Kind.GRADIENT: ("return x * x", "return x * x.detach()", Aspect.GRADIENT),
    Kind.EXCEPTION: ("return x * 2", "return x[9]", None),
    Kind.MISSING_EXCEPTION: ("return x.view(2, 2) * 2", "return x[:4].view(2, 2) * 2", Aspect.EXCEPTIONS),
}
SAVE_LITE = "_save_to_buffer_for_lite_interpreter"
NESTED = {
    "top": """
        class Leaf(torch.nn.Module):
            def forward(self, x):
                return x.sin()
    """,
    "init": "self.first, self.second = Leaf(), Leaf()",
}


@pytest.mark.parametrize("kind", FAULTS)
def test_a_difference_is_found_unless_the_stage_loses_that_aspect(kind, source, planted):
    *bodies, aspect = FAULTS[kind]
    right, wrong = (source(body, *CALLS, init=STATE) for body in bodies)
    assert planted(right, right).verdict is Verdict.PASS
    result = planted(right, wrong)
    assert (result.verdict, result.kind) == (Verdict.FINDING, kind)
    if aspect:
        assert planted(right, wrong, loses=frozenset({aspect})).verdict is not Verdict.FINDING


def test_a_fault_that_starts_on_the_third_run_is_found(source, planted):
    late = source("self.runs += 1\nreturn x * (2 if self.runs < 3 else 3)", init="self.runs = 0")
    result = planted(source("return x * 2"), late)
    assert (result.kind, result.mismatch.right_runs) == (Kind.VALUE, 2)
    assert result.detail.startswith("call 0 (run 3), output")


@pytest.mark.parametrize(
    ("error", "rank"),
    [
        (RuntimeError("this operator is not supported"), Rank.EXCEPTION),
        (KeyError("weight"), Rank.EXCEPTION),
        (RuntimeError("false INTERNAL ASSERT FAILED at ir.cpp"), Rank.INTERNAL_ASSERT),
    ],
)
def test_an_error_while_converting_is_ranked(error, rank, source, planted):
    def fail(model):
        raise error

    assert planted(source("return x"), fail).rank is rank


def test_a_file_that_does_not_load_outranks_the_error_itself(source, planted):
    stage = Stage("planted", "module", "module", load_code='raise RuntimeError("bad archive")')
    with load_case(source("return x")) as case:
        result = run_path(Reference(case), "planted", [stage])
    assert (result.rank, result.mismatch.message) == (Rank.UNLOADABLE, "RuntimeError: bad archive")


def test_a_finding_is_blamed_on_the_shortest_prefix(source, judge, monkeypatch):
    export = torch.export.export
    monkeypatch.setattr(torch.export, "export", lambda model, args, *_, **__: export(torch.nn.Tanh(), args))
    result = judge(source("return x.sin()"), "export+save")
    assert (result.path, result.blamed, result.kind) == ("export+save", "export", Kind.VALUE)


def test_missing_module_information_is_found(source, judge, monkeypatch):
    text = source("return self.second(self.first(x))", **NESTED)
    assert judge(text, "script+lite").verdict is Verdict.PASS
    save = getattr(torch.jit.RecursiveScriptModule, SAVE_LITE)
    monkeypatch.setattr(torch.jit.RecursiveScriptModule, SAVE_LITE, lambda module, **options: save(module))
    assert judge(text, "script+lite").kind is Kind.METADATA


@pytest.mark.parametrize(
    "body",
    [
        "return self.second(self.first(x))",
        "for i in range(x.dim()):\n    x = self.second(self.first(x))\nreturn x",
        "for i in range(2):\n    x = x * 1\nreturn self.second(self.first(x))",
    ],
    ids=["straight", "in a loop", "beside an unrolled loop"],
)
@pytest.mark.parametrize("path", ["script+lite", "script+freeze+lite"])
def test_an_operator_credited_to_another_instance_is_found(source, judge, monkeypatch, body, path):
    text = source(body, **NESTED)
    assert judge(text, path).verdict is Verdict.PASS
    save = getattr(torch.jit.RecursiveScriptModule, SAVE_LITE)

    class Leaf(torch.nn.Module):
        def forward(self, x):
            return x.sin()

    class Confused(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.first = Leaf()

        def forward(self, x):
            return self.first(self.first(x))

    monkeypatch.setattr(
        torch.jit.RecursiveScriptModule,
        SAVE_LITE,
        lambda m, **options: save(torch.jit.script(Confused()), **options),
    )
    result = judge(text, path)
    assert (result.kind, result.mismatch.operator) == (Kind.METADATA, "aten::sin")


def test_an_interface_call_left_in_a_fork_is_found(source, judge, monkeypatch):
    top = """
        @torch.jit.interface
        class Layer(torch.nn.Module):
            def forward(self, input: torch.Tensor) -> torch.Tensor:
                pass

        class Holder(torch.nn.Module):
            layer: Layer

            def __init__(self):
                super().__init__()
                self.layer = torch.nn.ReLU()

            def forward(self, x):
                return self.layer.forward(x)
    """
    body = "return torch.jit.wait(torch.jit.fork(self.holder, x))"
    text = source(body, init="self.holder = Holder()", top=top)

    def freeze_without_interfaces(module):
        jit.inline_calls(module.graph.findNode("prim::fork").g("Subgraph"))
        return module

    monkeypatch.setattr(torch.jit, "freeze", freeze_without_interfaces, raising=False)
    assert judge(text, "script+freeze").kind is Kind.METADATA


@pytest.mark.slow
def test_a_hidden_host_sync_is_found_and_an_explicit_one_is_not(source, judge, monkeypatch):
    assert judge(source("return x * x.sum().item()"), "xla").verdict is Verdict.PASS

    def checked_relu(x, inplace=False):
        if torch.overrides.has_torch_function_unary(x):
            return torch.overrides.handle_torch_function(checked_relu, (x,), x)
        assert not x.isnan().any()
        return x.relu()

    monkeypatch.setattr(torch.nn.functional, "relu", checked_relu)
    result = judge(source("return torch.nn.functional.relu(x)"), "xla")
    assert (result.kind, result.mismatch.operator) == (Kind.HOST_SYNC, "checked_relu")


@pytest.mark.slow
def test_fallbacks_and_recompiles_are_counted_and_are_findings_on_request(source, judge):
    fallback = source("return torch.addmm(x, x, x, beta=2)", "torch.randn(2, 2)")
    assert judge(fallback, "xla").counts == {"fallback aten::addmm": 1}
    assert judge(fallback, "xla+no-fallback").kind is Kind.HOST_SYNC
    assert judge(source("return x + torch.rand_like(x)"), "xla").counts == {}
    growing = source("self.n += 1\nreturn x.repeat(self.n)[:4] + 1", init="self.n = 0")
    assert judge(growing, "xla+no-recompile").kind is Kind.HOST_SYNC


@pytest.mark.slow
def test_using_xla_leaves_eagers_layers_as_they_were(source, judge):
    assert judge(source("return x * 2"), "xla").verdict is Verdict.PASS
    text = source("return self.gru(x)", "torch.randn(2, 3)", init="self.gru = torch.nn.GRU(3, 2)")
    assert judge(text, "trace").verdict is Verdict.PASS


@pytest.mark.slow
def test_a_sync_that_torch_documents_is_no_finding(source, judge):
    assert judge(source("return torch.linalg.inv(x)", "torch.eye(2) * 2"), "xla").verdict is Verdict.PASS


def test_a_fork_that_freezing_removes_does_not_confuse_the_check_of_module_information(source, judge):
    body = "if self.forks:\n    x = torch.jit.wait(torch.jit.fork(self.layer, x))\nreturn x"
    text = source(body, init="self.layer, self.forks = torch.nn.Tanh(), False")
    assert judge(text, "script+freeze+lite").verdict is Verdict.PASS


def test_what_the_mobile_optimizer_puts_around_a_convolution_is_credited_to_it(source, judge):
    body = "return torch.signal.windows.hann(2), self.conv(x)"
    text = source(body, "torch.randn(1, 2)", init="self.conv = torch.nn.Conv1d(1, 1, 1)")
    assert judge(text, "trace+mobile+lite").verdict is Verdict.PASS


def test_an_unrolled_loop_beside_a_dropped_operator_credits_no_one_wrongly(source, judge):
    body = "for i in range(2):\n    x = self.norm(x)\nreturn torch.add(x, 0)"
    text = source(
        body, "torch.randn(2, 2, 2, 2)", init="self.norm = torch.nn.BatchNorm2d(2, track_running_stats=False)"
    )
    assert judge(text, "script+freeze+lite").verdict is Verdict.PASS


@pytest.mark.slow
def test_an_error_on_xla_beside_indices_on_the_cpu_is_a_finding(source, judge, monkeypatch):
    def pick(x, index):
        if torch.overrides.has_torch_function((x, index)):
            return torch.overrides.handle_torch_function(pick, (x, index), x, index)
        assert x.is_cpu
        return x[index]

    monkeypatch.setattr(torch, "pick", pick, raising=False)
    assert judge(source("return torch.pick(x, torch.tensor([0]))"), "xla").kind is Kind.EXCEPTION
