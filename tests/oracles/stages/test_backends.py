"""A backend is one folder: it is found there, and named nowhere else."""

import ast
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from torchtrip import Stage
from torchtrip.generators.catalogue import library
from torchtrip.generators.generate import choices
from torchtrip.oracles.stages import backends, registry
from torchtrip.oracles.types.stage import package_name

ROOT = Path(__file__).parents[3]
# The files that name a backend all the same, each with the reason.
EXCEPTIONS = {
    "harness/cli/options.py": "an example of a path in --help",
    "harness/corpus/format1.py": "the text of stored reproducers",
    "harness/identity/signature.py": "stored keys were made with these patterns",
    "oracles/types/error_text.py": "stored keys were made with these patterns",
    "harness/privacy.py": "what may be published is listed in one place, to be reviewed",
    "generators/mined/patterns/instances.py": "the quantize operators in Inductor's patterns, not the stage",
    "generators/mined/patterns/writing.py": "the quantize operators in Inductor's patterns, not the stage",
    "oracles/script/capturing.py": "torch's own functions, which a user's script calls",
    "oracles/compat/user_state.py": "torch's own functions, which a user's script calls",
    "harness/check/scripts.py": "torch's own functions, which a user's script calls",
}


def names_of_backends():
    """Those with packages of their own. Features do name torch's front ends, such as script and export."""
    stages = [stage for stage in registry.built_in() if stage.setup.packages or stage.name == "aoti"]
    packages = (package_name(package) for stage in stages for package in stage.setup.packages)
    # The name of the stage `prepare` is an everyday word.
    return {*(stage.name for stage in stages), *packages} - {"prepare"}


def named_in(source):
    """In code and strings. Comments and docstrings may give a backend as an example."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = ""
    # quantize_per_tensor is an ATen operator.
    pattern = rf"(?<![a-z])(?i:{'|'.join(names_of_backends())})(?![a-z]|_per_)"
    return set(re.findall(pattern, ast.unparse(tree)))


def test_no_file_outside_the_backends_folders_names_one():
    files = (file for part in ("generators", "oracles", "harness") for file in (ROOT / part).rglob("*.py"))
    outside = (file for file in files if file.parent.parent != ROOT / "oracles" / "stages")
    naming = {file.relative_to(ROOT).as_posix() for file in outside if named_in(file.read_text())}
    assert naming - set(EXCEPTIONS) == set()


@pytest.mark.parametrize(
    "line",
    ['op("f($x)", never="portable xla")', "import onnxruntime", "_XNNPACK_SHARE = 1", "def for_aoti(): pass"],
)
def test_a_name_in_code_is_noticed(line):
    assert named_in(line) and not named_in(f"# {line}")


def test_profiles_and_stages_name_what_the_generator_has():
    known = {name for names in choices().values() for name in names} | {library.OPINFO, ""}
    named = {
        *(
            name
            for each in backends.profiles().values()
            for name in (*each.avoid, *each.favour, *each.rare, each.always)
        ),
        *(name for stage in registry.built_in() for name in stage.fuzzing.avoid),
    }
    # torch 2.3 lacks the layer.
    assert named - known <= {"RMSNorm"}


def test_a_keyword_lands_in_its_group_and_an_unknown_one_is_refused():
    stage = Stage("mine", "module", "module", packages="tabulate", batch=4).changed(cost="slow")
    assert (stage.setup.packages, stage.fuzzing.batch, stage.info.cost) == (("tabulate",), 4, "slow")
    with pytest.raises(TypeError, match="no field 'pakages'"):
        Stage("mine", "module", "module", pakages="tabulate")


def test_the_manuals_folder_is_a_whole_backend(tmp_path):
    text = "".join((ROOT / "docs" / page).read_text() for page in ("stages.md", "extending.md"))
    blocks = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    (tmp_path / "fx").mkdir()
    for file, word in (("__init__.py", "Backend("), ("fx.py", "Stage(")):
        (tmp_path / "fx" / file).write_text(textwrap.dedent(next(block for block in blocks if word in block)))
    script = f"""
import sys
from torchtrip.oracles import stages
stages.__path__.append({str(tmp_path)!r})
from torchtrip.oracles.stages import backends
print(backends.component(["fx"]).name, backends.profiles()["fx"].favour[0], "torch" in sys.modules)
from torchtrip.oracles.run.judge import judge_source
print(judge_source(open("tests/cases/clean/conv_bn_linear.py").read(), "fx:fuse=true+script").verdict)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=ROOT)
    assert done.stdout.split() == ["torch.fx", "fusions", "False", "pass"], done.stderr[-2000:]
