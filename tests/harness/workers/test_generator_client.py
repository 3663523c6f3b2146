import importlib.util
import sysconfig
import venv
from pathlib import Path

import pytest

from torchtrip.generators.base import cache
from torchtrip.generators.base.options import GeneratorOptions
from torchtrip.harness.workers.interpreters import Interpreters, Setup
from torchtrip.harness.workers.process import Worker

TORCH_ALONE = (
    "torch torchgen functorch nvidia typing_extensions sympy mpmath networkx jinja2 markupsafe fsspec"
)


@pytest.fixture
def bare(tmp_path):
    """An environment's python and its empty site-packages."""
    venv.create(root := tmp_path / "bare", symlinks=True)
    return str(root / "bin" / "python"), Path(sysconfig.get_path("purelib", vars={"base": root}))


def test_a_worker_borrows_only_what_its_build_lacks(bare):
    python, packages = bare
    (packages / "filelock.py").write_text("def whose():\n    return 'its own'\n")
    worker = Worker.start(python, {})
    try:
        assert worker.ask("filelock:whose") == "its own"
        assert worker.ask("expecttest:normalize_nl", t="a\r\nb") == "a\nb"
    finally:
        worker.close()


@pytest.mark.slow
def test_cases_are_written_in_a_build_that_has_only_torch(bare, tmp_path, monkeypatch, caplog):
    python, packages = bare
    for spec in filter(None, map(importlib.util.find_spec, TORCH_ALONE.split())):
        place = Path(next(iter(spec.submodule_search_locations or ()), spec.origin))
        (packages / place.name).symlink_to(place)
    names = cache.drawn()["fragments"]["names"]
    monkeypatch.setenv("TORCHTRIP_CACHE", str(tmp_path / "cache"))
    options = GeneratorOptions(("export",), enable=("odd-names",))
    with Interpreters(Setup((python,))) as interpreters:
        assert interpreters.generator.is_first_run()
        sources = "".join(interpreters.generator.write(0, index, options).source for index in range(30))
        assert list(interpreters._started) == [python]
    assert any(name in sources for name in names if len(name) > 2 and not name.isascii())
    assert "much less varied" in caplog.text and "No module named 'numpy'" in caplog.text


def test_a_cache_file_is_for_the_sources_that_were_read(tmp_path, monkeypatch):
    (tmp_path / "a_build").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(cache._READS, "opinfo", ("a_build/samples*.py",))
    files = []
    for changed in ("samples.py", "compiler.py", "samples_of_a_new_operator.py"):
        (tmp_path / "a_build" / changed).write_text(changed)
        files.append(cache._file("opinfo"))
    assert files[0] == files[1] != files[2]
