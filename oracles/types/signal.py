"""Signal: what a run reached in the compiler under test, as a set of bits under each name.

Under `FILE:FUNCTION`, bit n is the function's nth line of code, so an edit elsewhere in the file moves none.
Under `kind: name`, the one bit is an entry of a backend's table.
"""

from __future__ import annotations

from collections.abc import Mapping

from torchtrip.oracles.types.reach import SEPARATOR

Signal = dict[str, int]


class Counts:
    """How many runs have had each bit. A name has one number for each binary digit of its counts."""

    def __init__(self) -> None:
        self._digits: dict[str, list[int]] = {}

    def add(self, signal: Mapping[str, int]) -> None:
        for name, carry in signal.items():
            digits = self._digits.setdefault(name, [])
            for at, digit in enumerate(digits):
                digits[at], carry = digit ^ carry, digit & carry
                if not carry:
                    break
            else:
                digits.append(carry)

    def of(self, name: str, bit: int) -> int:
        return sum(1 << at for at, digit in enumerate(self._digits.get(name, ())) if digit & bit)


def add(signal: Signal, other: Mapping[str, int]) -> None:
    for name, bits in other.items():
        signal[name] = signal.get(name, 0) | bits


def without(signal: Mapping[str, int], other: Mapping[str, int]) -> Signal:
    return {name: left for name, bits in signal.items() if (left := bits & ~other.get(name, 0))}


def common(signal: Mapping[str, int], other: Mapping[str, int]) -> Signal:
    return {name: both for name, bits in signal.items() if (both := bits & other.get(name, 0))}


def bits(number: int) -> list[int]:
    return [1 << at for at in range(number.bit_length()) if number >> at & 1]


def size(signal: Mapping[str, int]) -> int:
    return sum(bits.bit_count() for bits in signal.values())


def lines(signal: Mapping[str, int]) -> Signal:
    return {name: bits for name, bits in signal.items() if SEPARATOR not in name}
