from torchtrip.harness.corpus.priority import by_priority
from torchtrip.oracles.stages.backends import component
from torchtrip.oracles.types.verdicts import Rank

NEW, OLD = ({"torch": "2.16.0"},), ({"torch": "2.9.0"},)


def test_the_order_in_which_entries_are_read(entry):
    wanted = [
        entry("z", "onnx | value | needs pow", fails_on=NEW),
        entry("y", "onnx | value | needs pow, data:empty", fails_on=NEW),
        entry("x", "onnx | value | needs pow", fails_on=OLD),
        entry("w", "script | value | needs pow", fails_on=NEW),
        entry("v", "onnx | crash | SIGSEGV", fails_on=NEW, rank=Rank.CRASH),
        entry("u", "onnx | exception | needs pow", fails_on=NEW, rank=Rank.EXCEPTION),
        entry("s", "script | exception | needs pow", fails_on=NEW, rank=Rank.EXCEPTION),
        entry("t", "xla | crash | SIGSEGV", fails_on=OLD, rank=Rank.CRASH),
    ]
    assert by_priority(reversed(wanted)) == wanted


def test_every_built_in_stage_belongs_to_a_project(interpreter):
    # What opcheck finds is for the operator's own author.
    assert [s.label for s in interpreter.build.stages if not component([s.label]).project] == ["opcheck"]
