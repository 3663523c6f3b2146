import gc
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from torchtrip.harness import reducer, syntax


def test_threads_may_parse_while_the_collector_lets_others_run():
    def parse(depth):
        return parse(depth - 1) if depth else len(syntax.parse("x = [y + 1]\n" * 500).body)

    gc.callbacks.append(let_others_run := lambda phase, info: time.sleep(0.001))
    try:
        with ThreadPoolExecutor(4) as threads:
            assert set(threads.map(parse, range(12))) == {500}
    finally:
        gc.callbacks.remove(let_others_run)


@pytest.mark.parametrize("command", ["check", "minimize", "corpus add"])
@pytest.mark.parametrize("deep", ["-" * 7000 + "x", " + ".join("x" * 20000)], ids=["signs", "sum"])
def test_a_case_too_deep_for_python_is_refused(torchtrip, model, command, deep):
    Path("m.py").write_text(model(f"return {deep}"))
    assert torchtrip(*command.split(), "m.py").refused("m.py", "nested too deeply")


@pytest.mark.parametrize("command", ["minimize", "corpus add"])
def test_a_case_too_deep_to_reduce_is_refused_with_its_line(torchtrip, model, command):
    Path("m.py").write_text(model(f"y = {' + '.join('x' * 400)}\nreturn y + True"))
    assert torchtrip(*command.split(), "m.py", "--path", "trace").refused("line 6", "Split")


def test_a_case_just_within_the_limit_is_reduced(torchtrip, model):
    Path("m.py").write_text(model(f"y = {' + '.join('x' * (reducer.DEEPEST - 4))}\nreturn y + True"))
    assert "1 operator in" in torchtrip("minimize", "m.py", "--path", "trace").out
