import unittest

import torch


class CacheTest(unittest.TestCase):
    def make_inputs(self):
        cache = torch.arange(24, dtype=torch.float32).reshape(6, 4)
        return cache, cache[4:], torch.full((4,), 0.5)

    def test_view_of_recent_rows(self):
        decay = 0.9

        def update(cache, recent, query):
            cache.mul_(decay)
            weights = (cache * query).sum(-1).softmax(0)
            return weights, recent[0]

        expected = update(*self.make_inputs())
        compiled = torch.compile(update, backend="aot_eager", dynamic=False)
        torch.testing.assert_close(compiled(*self.make_inputs()), expected)


if __name__ == "__main__":
    unittest.main()
