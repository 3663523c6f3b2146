"""The end of a title: what the component does wrong."""

from __future__ import annotations

import array
import math
import re

from torchtrip.oracles.types import words
from torchtrip.oracles.types.mismatch import Elements, Mismatch, Phase, Value
from torchtrip.oracles.types.verdicts import Kind

# An error's first sentence is cut at a clause once it is longer than this.
_SENTENCE = 110
_CLAUSE_END = re.compile(r"(?<=[a-z)\]])([,.:;] (?=[A-Za-z%\[])| (because|after) )")
# The relative errors that a few steps in float32 leave.
_FLOAT32_ERRORS = 1e-10, 1e-6
_WRONG_TYPE = re.compile(r"Type 'tensor\((\w+)\)' of input parameter .*of operator \((\w+)\)")
_WHILE_TRACING = re.compile(r"with fake tensors: .*\): got (\w+)\(['\"]?(.*?)['\"]?\)?$", re.MULTILINE)
_WRONG_NODE = re.compile(r"(?:Op \(|with schema\(::)(\w+)(?:\) \[\w+InferenceError\]|:\d+\)) (.*)")


def outcome(mismatch: Mismatch) -> str:
    kind, error = mismatch.kind, mismatch.error
    if mismatch.audit:
        return f"fails a check: {mismatch.audit.summary}"
    if error and kind is Kind.MISSING_EXCEPTION:
        return f"does not raise {error.line}"
    if error and (found := _WRONG_TYPE.search(error.line)):
        return f"gives an invalid graph, in which {found[2]} gets a tensor of {found[1]}"
    if error and (found := _WRONG_NODE.search(error.line)):
        return f"gives an invalid {found[1]} node: {first_sentence(found[2])}"
    if error and (found := _WHILE_TRACING.search(error.text)):
        return f"raises on fake tensors: {found[1]}: {first_sentence(found[2])}"
    if error and error.type:
        when = {Phase.LOAD: "does not load: ", Phase.BACKWARD: "raises in backward: "}
        # An error with no words of its own is known by its place.
        place = f" in {error.frame.replace(':', '.')}" if error.frame and not error.headline else ""
        return when.get(mismatch.phase, "raises ") + first_sentence(error.line) + place
    if error:
        return "hangs" if kind is Kind.HANG else f"crashes ({error.headline})"
    is_coarse = _is_float32_for_float64(mismatch) or _is_float32_for_integers(mismatch)
    return "has only the precision of float32, and " * is_coarse + _difference(mismatch)


def which_result(mismatch: Mismatch) -> str:
    place, index = (*mismatch.where, None, None)[:2]
    is_later = place == "output" and index not in (None, 0) and not mismatch.error
    return f" in output {index}" if is_later and mismatch.kind is not Kind.ALIASING else ""


def _is_float32_for_integers(mismatch: Mismatch) -> bool:
    expected, worst = mismatch.expected, mismatch.elements
    if not (expected and expected.dtype in ("int32", "int64") and worst):
        return False
    right, wrong = float(worst.expected), float(worst.actual)
    return array.array("f", [wrong])[0] == wrong and 0 < abs(wrong - right) < _FLOAT32_ERRORS[1] * abs(right)


def _is_float32_for_float64(mismatch: Mismatch) -> bool:
    expected, worst = mismatch.expected, mismatch.elements
    if not (expected and expected.dtype == "float64" and worst and worst.absolute):
        return False
    least, most = (error * abs(float(worst.expected)) for error in _FLOAT32_ERRORS)
    return least < worst.absolute < most


def first_sentence(line: str) -> str:
    """The rest is advice. ONNX Runtime begins its errors with one of two sentences."""
    line = re.sub(r"Non-zero status code returned while running (\w+) node\.( \1:)?", r"\1:", line)
    line = line.replace("This is an invalid model. ", "")
    # Dynamo and TorchScript go on with the place in the source.
    line = re.sub(r":? (from user code:|(Serialized )?File \").*", "", line)
    line = re.sub(r" \(<eval_with_key>.*", "", line)
    # Both runtimes begin with the C++ condition that failed.
    line = re.sub(r"(?<=Error: )\(.*\): (?=\w+ )", "", line)
    line = re.sub(r"/\S+:\d+ .* was false\. ", "", line)
    line = re.sub(r" (Fake|Functional)Tensor\(.*", "", line)
    line = re.sub(r",? but got$", "", line)
    line = re.sub(r" at instruction \d+:\d+", "", line)
    line = re.split(r"(?<=[a-z)]{3})\.(?: |$)", line)[0]
    ends = [found.start() for found in _CLAUSE_END.finditer(line)]
    clauses = [line[:end] for end in ends if _SENTENCE // 2 < end <= _SENTENCE]
    whole = [clause for clause in clauses if clause.count("(") == clause.count(")")]
    return whole[-1] if whole and len(line) > _SENTENCE else line


def _difference(mismatch: Mismatch) -> str:
    kind, expected, actual, elements = mismatch.kind, mismatch.expected, mismatch.actual, mismatch.elements
    if kind is Kind.ALIASING and actual:
        other = "its input" if mismatch.other[:1] == ("input",) else "another output"
        return f"returns {'an alias' if actual.shares_memory else 'a copy'} of {other}"
    if elements:
        wrong, right = _numbers(elements)
    elif expected and actual:
        wrong, right = _forms(actual, expected)
    else:
        return f"gives a wrong {kind}"
    place = str(mismatch.where[0]) if mismatch.where else "output"
    if place == "output":
        return f"returns {wrong} instead of {right}"
    if place == "gradient":
        return f"has gradient {wrong} instead of {right}"
    is_nested = place != "input" and "." in str(mismatch.where[1:2])
    return f"leaves {wrong} instead of {right} in {_with_article(place)}{' of a submodule' * is_nested}"


def _numbers(elements: Elements) -> tuple[str, str]:
    """With no more digits than it takes to tell them apart."""
    try:
        numbers = float(elements.actual), float(elements.expected)
    except ValueError:
        return elements.actual, elements.expected
    if all(math.isfinite(number) and number.is_integer() and abs(number) < 1e15 for number in numbers):
        return elements.actual, elements.expected
    for digits in range(3, 17):
        if (wrong := f"{numbers[0]:.{digits}g}") != (right := f"{numbers[1]:.{digits}g}"):
            return wrong, right
    return elements.actual, elements.expected


def _with_article(noun: str) -> str:
    return f"{'an' if noun[0] in 'aeioAEIO' else 'a'} {noun}"


def _forms(actual: Value, expected: Value) -> tuple[str, str]:
    if actual.type != expected.type:
        return _with_article(actual.type), _with_article(expected.type)
    if actual.dtype != expected.dtype:
        return str(actual.dtype), str(expected.dtype)
    if actual.shape != expected.shape:
        return f"shape {list(actual.shape or ())}", str(list(expected.shape or ()))
    return words.value(actual), words.value(expected)
