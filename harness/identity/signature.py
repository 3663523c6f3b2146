"""What one run says of a failure, free of the names, numbers and paths of the case that showed it."""

from __future__ import annotations

import re
from dataclasses import dataclass

from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.verdicts import Kind

# Raise this with any change to `normalize`. Replay compares the messages of an older scheme only loosely.
SCHEME = 3

# The operators and features without which a case passes.
Cause = tuple[str, ...]

# One wrong write shows as any of these, depending on who reads it.
_SAME_KIND = {Kind.MUTATION: Kind.VALUE, Kind.STATE: Kind.VALUE}
# Messages differ most towards their end, where they list arguments and give advice.
_WORDS_KEPT = 14
# With fewer words than this, as in "KeyError: _", a message does not tell one bug from another.
_SPECIFIC_WORDS = 4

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


@dataclass(frozen=True)
class Symptom:
    """All that one run says about which bug it met."""

    stage: str
    kind: Kind
    message: str = ""

    @classmethod
    def of(cls, result: Result) -> Symptom:
        mismatch = result.mismatch
        assert mismatch
        return cls(
            mismatch.stage, mismatch.kind, mismatch.message if mismatch.audit else normalize(mismatch.message)
        )

    @property
    def is_specific(self) -> bool:
        """Whether the message says what went wrong, as "KeyError: _" does not."""
        if self.kind in (Kind.HOST_SYNC, Kind.METADATA):
            return True
        words = re.findall(r"\b(?!(?:N|OP|TYPE)\b)[A-Za-z]\w*", self.message)
        return len(words) >= _SPECIFIC_WORDS

    @property
    def effect(self) -> tuple[Kind, str]:
        """Equal for two failures that one bug could give, whatever their stage."""
        return _SAME_KIND.get(self.kind, self.kind), self.message

    def signature(self) -> str:
        return " | ".join(filter(None, (self.stage, self.kind, self.message)))
