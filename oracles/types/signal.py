"""Signal: what a run reached in the compiler under test, as a set of bits under each name.

Under `FILE:FUNCTION`, bit n is the function's nth line of code, so an edit elsewhere in the file moves none.
Under `kind: name`, the one bit is an entry of a backend's table.
"""

from __future__ import annotations

from collections.abc import Mapping

from torchtrip.oracles.types.reach import SEPARATOR

Signal = dict[str, int]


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
