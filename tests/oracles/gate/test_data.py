"""A metric is judged over all calls, which may come from a data set that is never held whole."""

import weakref

import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset

import torchtrip


class Scores(torch.nn.Module):
    """Traced, it favours class 1 by `bias`, and by 9 where the input is negative."""

    def __init__(self, bias=1e-3, on_negative=0):
        super().__init__()
        self.bias, self.on_negative = bias, on_negative

    def forward(self, x):
        if not torch.jit.is_tracing():
            return x * 1
        return x + torch.eye(20)[1] * (self.bias + self.on_negative * (x.sum() < 0))


def rows(count=200):
    made = torch.eye(20).repeat(count // 20, 1)
    made[100, 1] = 0.9995
    return made


def checked(data, model=None, vary=False, **settings):
    with torch.no_grad():
        return torchtrip.check(model or Scores(), data=data, paths="trace", vary=vary, **settings)[0]


@pytest.mark.parametrize(("bound", "verdict"), [(0.99, "pass"), (0.995, "pass"), (0.999, "finding")])
def test_a_share_is_taken_over_a_loader_with_labels(bound, verdict):
    loader = DataLoader(TensorDataset(rows(), torch.zeros(200)), batch_size=7)
    result = checked(loader, metric=f"top1>={bound}")
    (score,) = result.scores
    assert (result.verdict, score.value, score.samples) == (verdict, 0.995, 200)
    assert [(sample.source, sample.row) for sample in score.worst] == [("batch 14", 2)]
    assert ("batch 14" if verdict == "finding" else "29 batches") in result.detail


def test_a_failing_metric_still_finds_the_worst_of_all_samples():
    data = rows()
    data[180] /= 100
    (score,) = checked(iter(data.split(10)), metric="sqnr>=70").scores
    assert (score.worst[0].source, round(score.value), len(score.worst)) == ("batch 18", 20, 5)


def test_made_up_calls_do_not_outvote_the_users_own_nor_hide_among_them():
    assert checked([rows()[99:101]], vary=True, metric="top1>=0.6").verdict == "finding"
    assert checked(rows().split(5), vary=True, metric="top1>=0.5").verdict == "pass"
    data = (rows() + torch.linspace(0.01, -0.01, 20)).split(5)
    result = checked(data, Scores(on_negative=9), vary=True, metric="top1>=0.5")
    assert result.verdict == "finding" and "negated" in result.detail


def test_a_late_batch_is_judged_as_any_call_and_none_is_kept():
    alive, most = weakref.WeakSet(), []

    def batches():
        for number in range(60):
            alive.add(x := torch.rand(2, 20) * (-1 if number == 55 else 1))
            most.append((len(alive), float(x[0, 0])))
            yield x

    result = checked(batches(), Scores(0, on_negative=9))
    assert result.kind == "value" and result.detail.startswith("batch 55")
    assert max(count for count, _ in most) < 14 and len({value for _, value in most}) == 56


def test_an_iterator_that_is_used_up_is_no_pass_on_a_second_path():
    results = torchtrip.check(Scores(0), data=iter(rows().split(10)), paths="trace,trace+save", vary=False)
    assert [result.verdict for result in results] == ["pass", "invalid"]


def test_a_batch_that_eager_refuses_is_no_pass():
    assert checked([*rows().split(10), (None,)], Scores(0)).rule == "unjudged"


class Noisy(torch.nn.Module):
    def forward(self, x):
        # Traced, it takes other numbers from the generator, and is wrong for a negative input.
        noise = torch.rand(x.shape).flip(0) if torch.jit.is_tracing() else torch.rand(x.shape)
        return noise + (x.abs() if torch.jit.is_tracing() else x)


@pytest.mark.parametrize(("last", "verdict"), [(5, "pass"), (-5, "finding")])
def test_a_random_model_is_compared_on_all_its_batches(last, verdict):
    result = checked((torch.full((4, 2), float(n)) for n in (*range(11), last)), Noisy())
    assert result.verdict == verdict and ("12 batches" if last > 0 else "batch 11") in result.detail


class Quantized(torch.nn.Module):
    """Traced, it is a little off, which turns a near tie at the integer 0."""

    def forward(self, x, n):
        scores = torch.cat([x, x - 0.01 + n.abs().clamp(max=1) * -0.5, x - 1], 1)
        return scores + torch.tensor([0, 0.02, 0]) * int(torch.jit.is_tracing())


def test_a_share_is_not_asked_of_one_call_with_wider_integers():
    inputs = torch.ones(12, 1), torch.full((12, 1), 3)
    assert torchtrip.check(Quantized(), inputs, paths="trace", metric="top1>=0.99")[0].verdict == "pass"
