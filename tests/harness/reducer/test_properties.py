import pytest
import torch
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from torchtrip.harness.reducer import cause, reduce, size
from torchtrip.oracles.types import records
from torchtrip.oracles.types.tensor_value import TensorValue

# Each takes and gives 3 x 3 floats.
STATEMENTS = (
    "{new} = {a}.sin() + {b}",
    "{new} = torch.where({a} > 0, {a}, {b} * 2)",
    "{new} = self.linear({a})",
    "{new} = {a}.clone()\n{new}[0] += {b}[1]",
    "{new} = {a}\nfor i in range(2):\n    {new} = {new}.tanh() - i",
    "if {a}.sum() > 0:\n    {new} = {a} @ {b}\nelse:\n    {new} = {b}.t()",
    "{new} = [{a}, {b}][1].flip(0)",
    "{new} = {a}.double().cumsum(1).float()",
    "{new} = torch.cumsum({a}.t(), dim=0)",
)
TRIGGERS = (
    lambda args, _: True,
    lambda args, _: args[0].dtype == torch.float64,
    lambda args, _: not args[0].is_contiguous(),
    lambda args, _: (args[0] > 0.8).any(),
)
SEEDED = settings(
    max_examples=25, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)


@st.composite
def bodies(draw):
    templates = draw(st.lists(st.sampled_from(STATEMENTS), max_size=5))
    templates.insert(draw(st.integers(0, len(templates))), draw(st.sampled_from(STATEMENTS[-2:])))
    names, lines = ["x", "y"], []
    for index, template in enumerate(templates):
        operands = st.sampled_from(tuple(reversed(names)))
        lines.append(template.format(new=f"v{index}", a=draw(operands), b=draw(operands)))
        names.append(f"v{index}")
    outputs = draw(st.lists(st.sampled_from(names[:1:-1]), min_size=1, unique=True))
    return "\n".join([*lines, f"return {', '.join(outputs)}"])


@pytest.mark.slow
@SEEDED
@given(body=bodies(), trigger=st.sampled_from(TRIGGERS))
def test_the_result_still_fails_never_grows_and_is_a_fixed_point(case, faulty, recorder, body, trigger):
    inputs = "torch.randn(3, 3), torch.randn(3, 3)"
    source = case(body, inputs, "x, y", init="self.linear = torch.nn.Linear(3, 3)")
    backend = faulty("cumsum", trigger)
    assume(backend(source))
    result = reduce(source, backend, recorder).source
    assert backend(result)
    assert size(result) <= size(source)
    assert reduce(result, backend, recorder).source == result
    assert "cumsum" in cause(result, backend, recorder)


@SEEDED
@given(
    shape=st.lists(st.integers(1, 3), min_size=1, max_size=4),
    dtype=st.sampled_from(["float32", "float64", "bfloat16", "int8", "bool", "complex64"]),
    step=st.integers(1, 2),
    data=st.data(),
)
def test_a_recorded_tensor_is_rebuilt_exactly(recorder, case, shape, dtype, step, data):
    order = data.draw(st.permutations(range(len(shape))))
    built = f"(torch.randn({shape}) * 9).to(torch.{dtype}).permute({order})[::{step}]"
    source = case("return x", built)
    torch.manual_seed(1)
    original = eval(built)
    spelled = recorder({"ask": "values", "source": source})["calls"][0]["args"][0]
    rebuilt = eval(spelled)
    assert torch.equal(rebuilt, original)
    assert (rebuilt.dtype, rebuilt.is_contiguous()) == (original.dtype, original.is_contiguous())


def test_special_values_survive_json():
    tensor = TensorValue("float64", (3,), (float("inf"), -0.0, 5e-324))
    assert repr(records.load(TensorValue, records.dump(tensor))) == repr(tensor)
