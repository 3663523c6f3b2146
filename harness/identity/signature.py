"""What tells one bug from another, free of the names, numbers and paths of the case that showed it."""

from __future__ import annotations

import re
from dataclasses import dataclass

from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.verdicts import Kind

# Raise this with any change that alters a signature. Entries of an older scheme are signed again by replay.
SCHEME = 3

Cause = tuple[str, ...]

# One wrong write shows as any of these, depending on who reads it.
_SAME_BUG = {Kind.MUTATION: Kind.VALUE, Kind.STATE: Kind.VALUE}
# Messages differ most towards their end, where they list arguments and give advice.
_WORDS_KEPT = 14
# With fewer words than this, as in "KeyError: _", a message does not tell one bug from another.
_TELLING_WORDS = 4

_CIRCUMSTANCES = "on torch |saved with |flaky$|unreduced$"
_QUALIFIERS = re.compile(rf" \| (?:needs |{_CIRCUMSTANCES}).*")
_OPERATOR = re.compile(r"\b(?:aten|prims?|xla|quantized|prepacked|mkldnn)(?:::|\.)(\w+)[.\w]*")
_DTYPES = (
    r"(?:torch\.|at::|c10::)?(?:u?int\d+|b?float\d+|complex\d+|Byte|Char|Short|Int|Long|Half|Float|Double|Bool"
    r"|BFloat16|Complex(?:Half|Float|Double)|(?:unsigned |signed )?char|(?:long|short) int|long|double|float"
    r"|int|bool|complex(?:<[\w:]+>)?|[FSUCfsuc](?:8|16|32|64|128)|BF16|bf16|PRED|pred)(?:_t)?"
)
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"[\x00-\x1f\x7f-\x9f]\[[\d;]*m", ""),
        (r"(?:,? ?please report a bug to PyTorch\.?)", ""),
        (r"\s*(?:Argument types:|\(/\S+:\d+\)|\(at \S+\)).*", ""),
        (r'\s*(?:Serialized\s+)?File "[^"]*", line \d+.*', ""),
        # The name of one of torch's own source files tells one assertion from another.
        (r'"?(?:[\w.~-]*/)*(\w+)\.(?:cpp|cc|h)\b"?(?::\d+)*', r"FILE~\1~"),
        (r"(?:[\w.~-]*/){2,}[\w.-]*", "_"),
        (_OPERATOR.pattern, "OP"),
        # ONNX Runtime's ways of naming one.
        (r"(?<=Op \()\w+(?=\))|(?<=while running )\w+(?= node)|(?<=of operator \()\w+", "OP"),
        # A check that many operators share starts with the name of the one that made it.
        (r"(?<=Error: )\w+\(\)(?=:)", "_"),
        (r"(?<=module attribute )\w+", "_"),
        (r"(?<!\w)'[^']*'|\"[^\"]*\"|`[^`]*`", "_"),
        (r"\[[^\[\]]*\]|\{[^{}]*\}", ""),
        (r"\[[^\[\]]*\]|\{[^{}]*\}", ""),
        (rf"(?<![\w~]){_DTYPES}(?![\w~])", "TYPE"),
        (r"(?<![\w~])[-+]?(?:0x[0-9a-f]+|\d[\d.]*(?:e[-+]?\d+)?j?|inf|nan)(?![\w~])", "N"),
        (r"\((?:[N_], ?)*[N_]?,?\)", ""),
        # What is left with a digit, a dot or an underscore in it is a name.
        (r"(?<![\w~])(?:%[\w.]+|\w+(?:\.\w+)+|\w*(?:[\d_]|[^\W\x00-\x7f])\w*)(?![\w~])", "_"),
        (r"FILE~(\w+)~", r"\1"),
        (r"\b(N|_|TYPE|OP)(?:(?:,? |x)\1\b)+", r"\1"),
        (r"[^\x20-\x7e]|\|", " "),
    )
]


def normalize(message: str) -> str:
    for pattern, replacement in _REWRITES:
        message = pattern.sub(replacement, message)
    return " ".join(message.split()[:_WORDS_KEPT]).rstrip(".,:; ")


def operators_named(message: str) -> list[str]:
    return sorted({name.strip("_") for name in _OPERATOR.findall(message)})


def circumstances(signature: str) -> str:
    """The end of a signature that tells it from another of the same symptom and cause."""
    found = re.search(rf" \| (?:{_CIRCUMSTANCES}).*", signature)
    return found[0] if found else ""


@dataclass(frozen=True)
class Symptom:
    """All that one run says about which bug it met."""

    stage: str
    kind: Kind
    message: str

    @classmethod
    def of(cls, result: Result) -> Symptom:
        mismatch = result.mismatch
        assert mismatch
        return cls(
            mismatch.stage, mismatch.kind, mismatch.message if mismatch.audit else normalize(mismatch.message)
        )

    @classmethod
    def parse(cls, signature: str) -> Symptom:
        stage, kind, message = [*_QUALIFIERS.sub("", signature).split(" | ", 2), "", ""][:3]
        return cls(stage, Kind(kind), message)

    @property
    def tells_the_bug(self) -> bool:
        """Whether the message is enough. If not, the signature also says what the case needs."""
        if self.kind in (Kind.HOST_SYNC, Kind.METADATA):
            return True
        words = re.findall(r"\b(?!(?:N|OP|TYPE)\b)[A-Za-z]\w*", self.message)
        return len(words) >= _TELLING_WORDS

    @property
    def look(self) -> tuple[Kind, str]:
        """Equal for two failures that one bug could give, whatever their stage."""
        return _SAME_BUG.get(self.kind, self.kind), self.message

    def resembles(self, other: Symptom) -> bool:
        """All that can be compared across schemes, whose words differ."""
        return (self.stage, self.look[0]) == (other.stage, other.look[0])

    def signature(self, cause: Cause = ()) -> str:
        needs = "needs " + ", ".join(cause) if cause and not self.tells_the_bug else ""
        return " | ".join(filter(None, (self.stage, self.kind, self.message, needs)))
