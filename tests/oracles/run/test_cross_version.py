import base64
import io
import pickle
import re
import zipfile

import pytest

from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.eager.case import load_case
from torchtrip.oracles.run import cross_version
from torchtrip.oracles.stages.registry import why_unavailable
from torchtrip.oracles.types.verdicts import Rank, Verdict


def verdict(saving, loading, path, edit=lambda data: data):
    assert why_unavailable(path) is None
    with load_case(saving) as case:
        saved = cross_version.save(Reference(case), path)
    names, *rest = pickle.loads(base64.b64decode(saved))
    saved = base64.b64encode(pickle.dumps(({**names, "data": edit(names["data"])}, *rest))).decode()
    with load_case(loading) as case:
        return cross_version.judge(Reference(case), path, saved, lambda step: None)


def test_the_file_is_what_is_judged(source):
    text = source("return x + 1")
    assert verdict(text, text, "trace+save").verdict is Verdict.PASS
    assert verdict(text, text, "trace+save", lambda data: data[:100]).rank is Rank.UNLOADABLE


def test_a_difference_in_eager_is_not_blamed_on_the_file(source):
    assert verdict(source("return x + 1"), source("return x + 2"), "script+lite").rule == "eager-differs"


@pytest.mark.slow
def test_an_export_of_another_schema_is_no_finding(source):
    def aged(data):
        output = io.BytesIO()
        with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(output, "w") as new:
            for name in old.namelist():
                new.writestr(name, re.sub(rb'"major": \d+', b'"major": 1', old.read(name)))
        return output.getvalue()

    text = source("return x + 1")
    assert verdict(text, text, "export+save", aged).verdict is Verdict.UNAVAILABLE
