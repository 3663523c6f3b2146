"""Finds the functions in which this build differs from another."""

from __future__ import annotations

import ast
import dataclasses
import difflib
import filecmp
import importlib.util
import re
import tokenize
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from torchtrip.oracles.diagnose import lines
from torchtrip.oracles.types.change import MODULE, Changed, Hunk

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_MOST_NEARBY = 2
_OPERATOR = re.compile(r"\b(?:aten|prims)(?:\.|::)\w+")


def locate(modules: Iterable[str]) -> dict[str, list[str]]:
    """By a top-level module's name, its folders or its one file."""
    specs = filter(None, map(importlib.util.find_spec, filter(str.isidentifier, modules)))
    return {spec.name: list(spec.submodule_search_locations or filter(None, [spec.origin])) for spec in specs}


def files_of(sources: Mapping[str, list[str]], pattern: str = "*.py") -> dict[str, Path]:
    """By each one's name from the top package on."""
    found: dict[str, Path] = {}
    for top, places in sources.items():
        for place in map(Path, places):
            inside = {f"{top}/{file.relative_to(place).as_posix()}": file for file in place.rglob(pattern)}
            found |= inside if place.is_dir() else {place.name: place}
    return {name: file for name, file in found.items() if file.match(pattern) and file.is_file()}


def differing(new: Mapping[str, Path], old: Mapping[str, Path]) -> list[str]:
    """A file that is gone is left out: whatever used it has changed too."""

    def is_same(name: str) -> bool:
        return name in old and (
            new[name].samefile(old[name]) or filecmp.cmp(new[name], old[name], shallow=False)
        )

    return sorted(name for name in new if not is_same(name) and not name.endswith("/version.py"))


def between(name: str, new: Path, old: Path | None) -> list[Changed]:
    """The changes of one file. Comments and blank lines are none."""
    after, before = _lines(new), _lines(old) if old else []
    opcodes = difflib.SequenceMatcher(None, before, after).get_opcodes()
    hunks = [
        Hunk(start, end, tuple(before[old_start:old_end]))
        for tag, old_start, old_end, start, end in opcodes
        if tag != "equal"
    ]
    source = _Source(name, new)
    return source.changed([hunk for hunk in hunks if not source.is_idle(hunk)])


def in_lines(name: str, file: Path, spans: Iterable[tuple[int, int]]) -> list[Changed]:
    """The functions at these lines, where the old text is not known."""
    found = _Source(name, file).changed([Hunk(start, end, ()) for start, end in spans])
    return [dataclasses.replace(each, hunks=()) for each in found]


def named(name: str, file: Path, function: str) -> list[Changed]:
    """A function with or without its class, or else every function of the file."""
    spans = _Source(name, file).spans
    wanted = [key for key in spans if not function or f".{_short(key)}".endswith(f".{function}")]
    found = in_lines(name, file, (spans[key] for key in wanted))
    return [each for each in found if not function or each.name in wanted]


def with_callers(changes: list[Changed], files: Mapping[str, Path], among: Collection[str]) -> list[Changed]:
    """Looks in the files that `among` names."""
    words = {each.function.rpartition(".")[2] for each in changes}
    words = {word for word in words if word.isidentifier() and not word.startswith("__") and word != "_"}
    pattern, callers = re.compile(rf"\b({'|'.join(words)})\b"), defaultdict[str, set[str]](set)
    for name in among if words else ():
        text = files[name].read_text(encoding="utf-8", errors="replace")
        if any(word in text for word in words):
            places = lines.index(str(files[name]), name).places
            for number, line in enumerate(text.split("\n"), 1):
                for word in pattern.findall(line) if number in places else ():
                    callers[word].add(places[number][0])
    found = (tuple(sorted(callers[each.function.rpartition(".")[2]])) for each in changes)
    return [dataclasses.replace(each, callers=own) for each, own in zip(changes, found, strict=True)]


def _lines(file: Path) -> list[str]:
    with tokenize.open(file) as stream:
        return stream.read().split("\n")


def _operators(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(name.replace("::", ".") for name in _OPERATOR.findall(" ".join(texts))))


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _short(key: str) -> str:
    return key.partition(":")[2].partition("#")[0]


class _Source:
    def __init__(self, name: str, file: Path) -> None:
        self._name, self._file, self._lines = name, file, _lines(file)
        self._tree, self._index = ast.parse("\n".join(self._lines)), lines.index(str(file), name)
        # By function, its first line and the one after its last, counted from 0. An outer one comes first.
        self.spans: dict[str, tuple[int, int]] = {}
        self._decorators: dict[str, str] = {}
        for node in ast.walk(self._tree):
            if isinstance(node, _FUNCTIONS):
                first = min(each.lineno for each in (node, *node.decorator_list))
                if key := self._index.starts.get(first):
                    self.spans[key] = first - 1, node.end_lineno or first
                    self._decorators[key] = " ".join(map(ast.unparse, node.decorator_list))

    def is_idle(self, hunk: Hunk) -> bool:
        """A line that starts with # may be C++ in a string, so the syntax trees have the last word."""
        texts = (*hunk.old, *self._lines[hunk.start : hunk.end])
        if not any("#" in text or not text.strip() for text in texts):
            return False
        try:
            reverted = ast.parse("\n".join((*self._lines[: hunk.start], *hunk.old, *self._lines[hunk.end :])))
        except SyntaxError:
            return False
        return ast.dump(reverted) == ast.dump(self._tree)

    def changed(self, hunks: list[Hunk]) -> list[Changed]:
        own: dict[str, dict[Hunk, list[int]]] = defaultdict(lambda: defaultdict(list))
        for hunk in hunks:
            for key, number in self._owners(hunk):
                own[key][hunk].append(number)
        return [self._described(key, by_hunk) for key, by_hunk in own.items()]

    def _owners(self, hunk: Hunk) -> Iterator[tuple[str, int]]:
        """Each line of code with its innermost function."""
        numbers = [n for n in range(hunk.start, hunk.end) if self._lines[n].strip()[:1] not in ("", "#")]
        for number in numbers or [self._beside(hunk)]:
            around = [key for key, (start, end) in self.spans.items() if start <= number < end]
            first = next((line for line in hunk.old if line.strip()), "@")
            if not (numbers or first.lstrip().startswith("@")):
                around = [key for key in around if _indent(self._lines[self.spans[key][0]]) < _indent(first)]
            yield around[-1] if around else f"{self._name}:{MODULE}", number + 1

    def _beside(self, hunk: Hunk) -> int:
        """For code that was only deleted: the line after a decorator, or the one before a statement."""
        first = next((line for line in hunk.old if line.strip()), " ")
        if first.lstrip().startswith("@"):
            return min(hunk.end, len(self._lines) - 1)
        code = (n for n in reversed(range(hunk.start)) if self._lines[n].strip()[:1] not in ("", "#"))
        return next(code, 0)

    def _described(self, key: str, hunks: dict[Hunk, list[int]]) -> Changed:
        numbers = [number for each in hunks.values() for number in each]
        texts = [self._decorators.get(key, ""), *(self._lines[number - 1] for number in numbers)]
        texts += (line for hunk in hunks for line in hunk.old)
        operators = sorted(_operators(texts))
        around = sorted(range(*self.spans.get(key, (0, 0))), key=lambda line: abs(line + 1 - numbers[0]))
        nearby = [name for name in _operators(self._lines[line] for line in around) if name not in operators]
        signal = self._bits(key, numbers) if key in self.spans else self._users(numbers)
        function = key.partition(":")[2]
        return Changed(
            self._name,
            function,
            str(self._file),
            tuple(hunks),
            tuple(signal.items()),
            tuple(operators),
            tuple(nearby[:_MOST_NEARBY]),
        )

    def _bits(self, key: str, numbers: list[int]) -> dict[str, int]:
        """A line that has no code of its own, such as one of a long string, goes with the one before."""
        own = {line: bit for line, (function, bit) in self._index.places.items() if function == key}
        earlier = (max((line for line in own if line <= number), default=0) for number in numbers)
        bits = 0
        for line in earlier:
            bits |= own.get(line, sum(own.values()))
        return {key: bits}

    def _users(self, numbers: list[int]) -> dict[str, int]:
        """Lambdas on these lines, or else the functions that mention what the statements set or import."""
        if lambdas := [self._index.places[number] for number in numbers if number in self._index.places]:
            return dict(lambdas)
        targets = (
            ast.unparse(target)
            for node in ast.walk(self._tree)
            if isinstance(node, ast.Assign | ast.AnnAssign)
            and any(node.lineno <= number <= (node.end_lineno or 0) for number in numbers)
            for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
        )
        imported = (
            (node.asname or node.name).partition(".")[0]
            for node in ast.walk(self._tree)
            if isinstance(node, ast.alias) and node.lineno in numbers
        )
        names, users = {*targets, *imported}, defaultdict[str, int](int)
        for line, (function, bit) in self._index.places.items():
            if names.intersection(re.findall(r"\w+", self._lines[line - 1])):
                users[function] |= bit
        return users
