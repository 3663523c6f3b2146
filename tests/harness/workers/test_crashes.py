"""A crash is named by what the process printed as it aborted."""

import signal

import pytest

from torchtrip.harness.workers.crashes import describe
from torchtrip.harness.workers.process import Limits, Lost


@pytest.mark.parametrize(
    ("printed", "headline"),
    [
        ("[tensor_impl.h:1] In function size(), assert failed (f(dim) >= 0): No such dim\n", "No such dim"),
        ("terminate called\n  what():  bad size\n", "bad size"),
        ("free(): invalid pointer\n", "bad memory access"),
    ],
)
def test_an_abort_has_its_reason(printed, headline):
    assert describe(Lost(None, -signal.SIGABRT, printed, None), Limits(seconds=1)).headline == headline
