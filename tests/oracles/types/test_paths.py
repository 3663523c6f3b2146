import json
import pickle

import pytest

from torchtrip.oracles.stages.registry import all_stages
from torchtrip.oracles.types import paths, records
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.verdicts import Kind, Rank, Verdict


def test_the_stage_named_save_depends_on_what_it_is_given():
    given = [paths.resolve(path, all_stages())[-1].takes for path in ("script+save", "script+convert+save")]
    assert given == ["torchscript", "exported"]


@pytest.mark.parametrize(
    ("path", "advice"),
    [
        ("scirpt", "Did you mean 'script'"),
        ("freeze", "cannot start with 'freeze'"),
        ("export+freeze", "It can be followed by aoti, decompose"),
        ("export+onnx+save", "It ends a path"),
    ],
)
def test_a_wrong_path_is_explained(path, advice):
    with pytest.raises(paths.PathError, match=advice):
        paths.resolve(path, all_stages())


def test_a_path_named_beside_its_group_counts_as_asked_for():
    expanded = paths.expand(["export-all", "export"], all_stages())
    assert (expanded["export"], expanded["export+save"]) == (True, False)


def test_a_result_survives_json():
    result = Result("xla", Verdict.FINDING, "", Kind.VALUE, Rank.WRONG_RESULT, calls=(0,), counts={"a": 1})
    assert records.load(Result, json.loads(json.dumps(records.dump(result)))) == result


def test_options_are_typed_and_belong_to_their_stage():
    path = "export+onnx:opset=18:optimize=False:level=basic"
    chosen = paths.options(path, paths.resolve(path, all_stages()))
    assert chosen == [{}, {"opset": 18, "optimize": False, "level": "basic"}]


def test_a_path_is_its_text_and_knows_its_parts():
    path = paths.Path(text := "export:dynamic=true+onnx:opset=18:level=basic")
    assert path == text and json.loads(json.dumps({path: path})) == {text: text}
    assert pickle.loads(pickle.dumps(path)).parts == path.parts
    assert (path.names, path.family, path.prefixes) == (["export", "onnx"], "export", ["export:dynamic=true"])
    assert path.with_sorted_options() == "export:dynamic=true+onnx:level=basic:opset=18"
    assert path.with_options({"level": None, "opset": 20, "optimize": False}).parts[-1] == (
        "onnx",
        ("opset=20", "optimize=false"),
    )


@pytest.mark.parametrize(
    ("path", "advice"),
    [
        ("compile:backnd=eager", r"Its options are backend=NAME, dynamic=true\|false, fullgraph"),
        ("export:opset=18+onnx", "It has none"),
        ("export+onnx:opset=new", "Write opset=N"),
        ("export+onnx:level=5", r"Write level=none\|basic"),
        ("compile:dynamic", r"Write dynamic=true\|false"),
        ("compile:dynamic=true:dynamic=false", "given twice"),
        ("compile:backend=a');b('", "Write backend=NAME"),
        ("dynamic=true", "Each option follows a colon"),
        ("default:dynamic=true", "It is a group"),
    ],
)
def test_a_wrong_option_is_explained(path, advice):
    with pytest.raises(paths.PathError, match=advice):
        paths.resolve(path, all_stages())
