import pytest

from torchtrip.harness.reducer.flattening import flat_script

CASE = """\
import torch

COMPILER_SETTINGS = {"torch._dynamo.config.specialize_int": True}


class Model(torch.nn.Module):
    def forward(self, x, n=1):
        return x * n


"""
ONE_CALL = """\
def get_inputs():
    base = torch.arange(4)
    return [base[1:], 2]


if __name__ == "__main__":
    import os
    os.environ.setdefault("TORCHTRIP_TEST", "1")
    import math
    model = Model().eval()
    args = tuple(get_inputs())
    expected = model(*args)
    compiled = wrap(model, args)
    actual = compiled(*args) + args[1]  # the same call
"""
TWO_CALLS = """\
def get_calls():
    return [((torch.randn(2),), {"n": 2}), ((torch.randn(3),), {"n": 3})]


if __name__ == "__main__":

    def run(model):
        for call in [0, 1]:
            torch.manual_seed(1)
            args, kwargs = get_calls()[call]
            output = model(*args, **kwargs)
        return output

    eager = Model().eval()
    model = Model().eval()
    model = wrap(model, ())
    expected, actual = run(eager), run(model)
"""


def results(script):
    calls = []

    def wrap(model, example):
        return lambda *args, **kwargs: calls.append((args, kwargs)) or -model(*args, **kwargs)

    exec(script, names := {"__name__": "__main__", "wrap": wrap})
    return repr((names["expected"], names["actual"], calls))


@pytest.mark.parametrize("as_function", [False, True])
@pytest.mark.parametrize("rest", [ONE_CALL, TWO_CALLS])
def test_it_makes_the_same_calls_with_nothing_of_the_case_format(rest, as_function, monkeypatch):
    monkeypatch.setenv("TORCHTRIP_TEST", "1")
    flat = flat_script(CASE + rest, as_function)
    assert results(flat) == results(CASE + rest)
    assert not any(word in flat for word in ("get_", "args", "__main__", "COMPILER_SETTINGS", "math"))
    assert ("class " in flat) != as_function


def test_inputs_have_the_names_of_the_parameters_and_comments_stay():
    flat = flat_script(CASE + ONE_CALL.replace(" + args[1]", ""), True)
    assert flat.startswith("import os\nimport torch\n\nos.environ")
    assert "x = base[1:]\nn = 2\nexpected = f(x, n)\ncompiled = wrap(f, (x, n))\n" in flat


def test_a_module_with_state_stays_one():
    assert "class Model" in flat_script(CASE.replace("x * n", "x * self.training") + ONE_CALL, True)


def test_a_keyword_that_is_no_name_stays_in_its_dict():
    source = CASE.replace("n=1", "**more").replace("x * n", "x * len(more)") + TWO_CALLS.replace(
        '"n"', '"lambda"'
    )
    assert results(flat_script(source, True)) == results(source)


def test_the_arguments_of_the_last_turn_of_a_loop_stay_readable():
    rest = (
        TWO_CALLS.replace("[0, 1]", "[0, 0, 1]")
        .replace("[call]", "[1]")
        .replace("return output", "return args")
    )
    assert results(flat_script(CASE + rest, True)) == results(CASE + rest)
