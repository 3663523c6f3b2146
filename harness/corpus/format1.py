"""Reads what releases of format 1 wrote. Their records were sentences, and only this module parses them."""

from __future__ import annotations

import re
from typing import Any

from torchtrip.harness.corpus.entry import Unreadable, bad_field
from torchtrip.harness.identity.key import Key, digest, flaky_mark, unreduced_mark
from torchtrip.harness.identity.signature import Symptom
from torchtrip.oracles.types import paths, records, words
from torchtrip.oracles.types.mismatch import Error, Mismatch, Phase
from torchtrip.oracles.types.records import Json
from torchtrip.oracles.types.verdicts import Kind

_QUALIFIER = re.compile(
    r" \| (needs |on torch |saved with |flaky(?=$| \|)|unreduced(?=$| \|))([^|]*?)(?=$| \|)"
)
# Format 2 gives these names a meaning. A person's field of such a name moves aside.
_NEW_FIELDS = ("key", "aten_key", "since", "culprit", "times_marked", "mismatch", "symptoms", "generated")
# The lines that format 1 wrote into a `__main__` block, and later releases do not. No person wrote them.
MAIN_BLOCK_LINES = (
    "def run(model, device):",
    'expected, actual = run(eager, "cpu"), run(model, "xla")',
    'print("xla:", run(model, "xla"))',
    'run(model, "xla")',
    'torch.zeros(1, device="xla")  # autograd must know the device before its first backward',
    'status = subprocess.run([sys.executable, __file__, "child"], timeout=60).returncode',
    "model = torch.jit.load(io.BytesIO(file.getvalue()))",
    "model = torch.export.load(io.BytesIO(file.getvalue()))",
    "from torch.utils._pytree import tree_leaves",
    "data = torch.onnx.export(model, dynamo=True, verbose=False).model_proto.SerializeToString()",
    "session = onnxruntime.InferenceSession(data)",
    "inputs = [x.detach().numpy() for x in tree_leaves((args, kwargs)) if torch.is_tensor(x)]",
    "outputs = session.run(None, {node.name: x for node, x in zip(session.get_inputs(), inputs)})",
    'graph = str(getattr(model, "graph", ""))',
    "print(graph)",
    'assert "prim::CallMethod" not in graph, "a call is left in the frozen graph"',
    "state = {name: value.clone() for name, value in model.state_dict().items()}",
    "model.load_state_dict(state, strict=False)  # tracing ran the model",
)


def upgrade(fields: Json, source: str) -> Json:
    """An entry's fields in format 2. Its signature becomes its key, and what it had learned only hints."""
    symptom, qualifiers = _parse("signature", fields["signature"])
    needs = tuple(qualifiers["needs"].split(", ")) if "needs" in qualifiers else ()
    is_unreduced = "unreduced" in qualifiers or fields.get("minimized") is False
    mark = unreduced_mark(source) if is_unreduced else None
    if (rate := fields.get("reproduction_rate", 1)) == 0 or "flaky" in qualifiers:
        mark = flaky_mark(rate)
    key = Key("", (symptom.stage,), *symptom.effect, needs, (), qualifiers.get("saved with"), mark)
    failures = (record for record in _items(fields, "fails_on") if isinstance(record, dict))
    others = [_parse("fails_on", record["symptom"])[0] for record in failures if "symptom" in record]
    others += [_parse("aliases", alias)[0] for alias in _items(fields, "aliases")]
    return {
        **{f"{name}_" if name in _NEW_FIELDS else name: value for name, value in fields.items()},
        "key": records.dump(key),
        "since": qualifiers.get("on torch"),
        "culprit": [symptom.stage],
        "symptoms": list(map(records.dump, dict.fromkeys(others))),
        "generated": {"title": digest(fields["title"])} if _has_generated_title(fields, symptom) else {},
    }


def _items(fields: Json, name: str) -> list[Any]:
    if not isinstance(items := fields.get(name, []), list):
        raise Unreadable(bad_field(name, items))
    return items


def _parse(field: str, signature: Any) -> tuple[Symptom, dict[str, str]]:
    try:
        stage, kind, message = [*_QUALIFIER.sub("", signature).split(" | ", 2), "", ""][:3]
        qualifiers = {name.strip(): value for name, value in _QUALIFIER.findall(signature)}
        return Symptom(stage, Kind(kind), message), qualifiers
    except (TypeError, ValueError):
        raise Unreadable(bad_field(field, signature)) from None


def _has_generated_title(fields: Json, symptom: Symptom) -> bool:
    if not (isinstance(fields.get("title"), str) and fields["title"].startswith(f"{fields['path']}: ")):
        return False
    silent = words.title("", Mismatch(symptom.kind, symptom.stage, Phase.CALL))
    rest = fields["title"].partition(": ")[2]
    for what in (rest, re.sub(r"^[\w, -]+: ", "", rest)):
        message = re.sub(r"^crash \(|\)$|\.\.\.$", "", what)
        if what == silent or message == symptom.message or message in str(fields.get("detail")):
            return True
    return False


def upgrade_result(fields: Json) -> Json:
    """The result of a pending failure, with as much of a mismatch as its words give."""
    path = fields["blamed"] or fields["path"]
    names = paths.Path(path).names
    stage = "export+save" if names[0].startswith("export") and names[-1] == "save" else names[-1]
    error = Error("", fields["message"]) if fields["message"] else None
    mismatch = Mismatch(Kind(fields["kind"]), stage, Phase.CALL, fields["failing_call"], error=error)
    return {**fields, "mismatch": records.dump(mismatch)}


def upgrade_checkpoint(fields: Json) -> Json:
    settings, tally = dict(fields["settings"]), dict(fields["tally"])
    settings["generator_options"] = settings.pop("aim")
    tally["transient_failures"] = tally.pop("passing_troubles", 0)
    for seen in tally["findings"].values():
        seen["change"] = seen.pop("differently", None) or None
    return {**fields, "settings": settings, "tally": tally}
