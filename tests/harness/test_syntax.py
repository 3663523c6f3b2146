import gc
import time
from concurrent.futures import ThreadPoolExecutor

from torchtrip.harness import syntax


def test_threads_may_parse_while_the_collector_lets_others_run():
    def parse(depth):
        return parse(depth - 1) if depth else len(syntax.parse("x = [y + 1]\n" * 500).body)

    gc.callbacks.append(let_others_run := lambda phase, info: time.sleep(0.001))
    try:
        with ThreadPoolExecutor(4) as threads:
            assert set(threads.map(parse, range(12))) == {500}
    finally:
        gc.callbacks.remove(let_others_run)
