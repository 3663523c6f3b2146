import itertools

import pytest

from torchtrip.harness.problems import BadInput
from torchtrip.harness.triage.blaming_change import reverted, search
from torchtrip.harness.workers.changes import _in_diff
from torchtrip.oracles.diagnose import changes

OLD = '''\
LIMIT = 8
TABLE = {"abs": lambda x: f"abs({x})"}


@register(aten.unfold)
def _(x):
    return x


@register(aten.flip)
def _(x):
    def inner(index):
        # Backwards.
        return -index

    if x > LIMIT:
        return inner(x)
    return x


class Kernel:
    def code(self):
        return """
            #pragma omp simd
            out = in;
        """
'''
serial = itertools.count()


@pytest.fixture
def compare(tmp_path):
    def between(old, new):
        (before := tmp_path / "old.py").write_text(OLD)
        (after := tmp_path / f"new{next(serial)}.py").write_text(OLD.replace(old, new))
        return changes.between("pkg/ops.py", after, before)

    return between


@pytest.mark.parametrize(
    ("old", "new", "functions"),
    [
        ("-index", "index", ["_.inner"]),
        ("x > LIMIT", "x >= LIMIT", ["_#2"]),
        ("aten.unfold", "aten.unfold_copy", ["_"]),
        ("omp simd", "omp parallel", ["Kernel.code"]),
        ("    if x > LIMIT:\n        return inner(x)\n", "", ["_#2"]),
        ("@register(aten.flip)\n", "", ["_#2"]),
        ("        return inner(x)\n    return x", "        return inner(x)\n    # return x", ["_#2"]),
        ("LIMIT = 8", "LIMIT = 9", ["<module>"]),
        ("class Kernel:", "def helper():\n    return 1\n\n\nclass Kernel:", ["helper"]),
        ("# Backwards.", "# From the end.\n", []),
    ],
)
def test_a_change_is_put_down_to_its_innermost_function(compare, old, new, functions):
    found = compare(old, new)
    assert [each.function for each in found] == functions
    assert all(reverted(each.place, set(each.hunks)) == OLD for each in found)


def test_a_change_knows_its_lines_and_its_operator(compare):
    (change,) = compare("return inner(x)", "return inner(x + 1)")
    name = "pkg/ops.py:_#2"
    assert change.operators == ("aten.flip",) and change.has_operator_in(["lowerings: aten.flip.default"])
    assert not change.has_operator_in(["lowerings: aten.fliplr.default"])
    assert (
        change.ran({name: 0b1011})
        and not change.lines_ran({name: 0b1011})
        and change.lines_ran({name: 0b100})
    )


def test_a_constant_runs_with_the_functions_that_read_it_and_a_table_with_its_lambda(compare):
    (constant,), (table,) = compare("LIMIT = 8", "LIMIT = 9"), compare("abs({x})", "fabs({x})")
    assert [name for name, _ in constant.signal] == ["pkg/ops.py:_#2"]
    assert [name for name, _ in table.signal] == ["pkg/ops.py:<lambda>"]


def test_an_import_that_nothing_uses_never_counts_as_run(compare):
    (change,) = compare("LIMIT = 8", "import os\nLIMIT = 8")
    assert not change.ran({"pkg/ops.py:_": 1, "pkg/ops.py:_#2": 1})


def test_a_function_is_named_with_or_without_its_class(tmp_path):
    (file := tmp_path / "ops.py").write_text(OLD)
    for asked in ("code", "Kernel.code"):
        assert [each.name for each in changes.named("pkg/ops.py", file, asked)] == ["pkg/ops.py:Kernel.code"]
    assert len(changes.named("pkg/ops.py", file, "")) == 4 and not changes.named("pkg/ops.py", file, "ode")


DIFF = """\
diff --git a/torch/a.py b/torch/a.py
--- a/torch/a.py
+++ b/torch/a.py
@@ -4,3 +4,3 @@ def f():
 same
-old
+new
 same
@@ -20,1 +19,0 @@
-gone
--- a/README.md
+++ b/README.md
@@ -1 +1 @@
-a
+b
"""


@pytest.mark.parametrize("saved", [DIFF.encode(), b"\xef\xbb\xbf" + DIFF.replace("\n", "\r\n").encode()])
def test_a_diff_gives_the_changed_lines_of_its_python_files(tmp_path, saved):
    (file := tmp_path / "pr.diff").write_bytes(saved)
    assert list(_in_diff(str(file))) == [("b/torch/a.py", "", [(4, 4), (4, 5), (19, 19)])]
    file.write_bytes(DIFF.encode("utf-16"))
    with pytest.raises(BadInput, match="UTF-8"):
        list(_in_diff(str(file)))


@pytest.mark.parametrize("guilty", [0, 7, 19])
def test_one_of_twenty_is_found_in_few_experiments(guilty):
    tried = []
    assert search(range(20), lambda some: not tried.append(some) and guilty in some) == guilty
    assert len(tried) <= 6 and list(tried[-1]) == [guilty]


def test_none_is_named_where_no_one_function_cures_it():
    assert search(range(8), lambda some: 1 in some and 6 in some) is None


def test_a_change_knows_the_operators_that_its_function_names(tmp_path):
    text = "def f(op):\n    if op is aten.add:\n        return\n    if op is aten.div:\n        return {}\n"
    (old := tmp_path / "old.py").write_text(text.format(1))
    (new := tmp_path / "new.py").write_text(text.format(2))
    (change,) = changes.between("pkg/ops.py", new, old)
    assert (change.operators, change.operators_nearby) == ((), ("aten.div", "aten.add"))
