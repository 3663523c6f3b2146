"""Puts things into words, and keeps text from cases and errors as text, in a terminal and in Markdown."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

# Control characters but newline and tab, the marks that reorder text, and what no encoder takes.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_PLAIN_WORD = re.compile(r"""\(?(`[^`]+`|[A-Za-z0-9'"=-]+)[,.:;)]*""")


def plain(text: str) -> str:
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def for_a_log(text: str) -> str:
    """GitHub Actions obeys a line that starts with ::, and Azure Pipelines anything like ##[error]."""
    return (
        re.sub(r"(?m)^([^\S\n]*):(?=:)", r"\1\\:", plain(text))
        .replace("##[", "##\\[")
        .replace("##vso[", "##vso\\[")
    )


def one_line(text: str) -> str:
    return " ".join(plain(text).split())


def _fence_for(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])


def code_block(text: str, language: str = "") -> str:
    fence = _fence_for(text, 3)
    return f"{fence}{language}\n{plain(text).rstrip()}\n{fence}"


def code_span(text: str) -> str:
    line = one_line(text)
    fence, padding = _fence_for(line, 1), " " if "`" in line else ""
    return f"{fence}{padding}{line}{padding}{fence}" if line else ""


def prose(text: str) -> str:
    """A title for Markdown. Its code spans stay, and any word that could be markup or a link becomes one."""

    def safe(found: re.Match[str]) -> str:
        word = found[0]
        if _PLAIN_WORD.fullmatch(word):
            return word
        end = len(word.rstrip(",.:;"))
        start = int(word[0] == "(" and word.count("(") > word.count(")"))
        end -= word[end - 1 : end] == ")" and word.count(")") > word.count("(")
        return word[:start] + code_span(word[start:end]) + word[end:]

    return re.sub(r"\(?`[^`]+`[,.:;)]*(?!\S)|\S+", safe, one_line(text))


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = (headings, ["---"] * len(headings), *rows)
    return "\n".join(
        "| " + " | ".join(str(cell).replace("|", "\\|") for cell in line) + " |" for line in lines
    )


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def clock(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"
