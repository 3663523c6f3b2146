"""A pool's file: one gzipped JSON object, which is replaced whole. docs/search.md has the format."""

from __future__ import annotations

import gzip
import json
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path

import filelock

from torchtrip.harness import files
from torchtrip.harness.problems import BadInput
from torchtrip.harness.seeds.pool import Seed, SeedPool
from torchtrip.oracles.types import records

FORMAT = 1
NAME = "pool.json.gz"
SHIPPED = Path(__file__).with_name(NAME)


def read(file: Path) -> list[Seed]:
    try:
        fields = json.loads(gzip.decompress(file.read_bytes()))
        if fields["format"] != FORMAT:
            raise BadInput(f"the seed pool {file} has format {fields['format']}. Upgrade torchtrip.")
        return [records.load(Seed, {**row, "signal": _from_hex(row["signal"])}) for row in fields["seeds"]]
    except (
        gzip.BadGzipFile,
        EOFError,
        zlib.error,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
    ) as error:
        raise BadInput(f"{file} is not a seed pool, or is damaged: {error}") from None
    except OSError as error:
        raise BadInput(f"cannot read the seed pool {file}: {error.strerror}") from None


def read_if_there(file: Path) -> list[Seed]:
    return read(file) if file.exists() else []


def add(
    file: Path, seeds: Iterable[Seed], then: Callable[[SeedPool], SeedPool] = lambda pool: pool
) -> SeedPool:
    """Merge them into the file, which other campaigns may be adding to as well."""
    with files.explaining(f"write the seed pool {file}"):
        file.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(file.with_name(f".{file.name}.lock")):
            pool = then(SeedPool([*seeds, *read_if_there(file)]))
            rows = [{**records.dump(seed), "signal": to_hex(seed.signal)} for seed in pool]
            text = json.dumps({"format": FORMAT, "seeds": rows})
            files.replace(file, gzip.compress(text.encode(), compresslevel=6, mtime=0))
    return pool


def to_hex(signal: dict[str, int]) -> dict[str, str]:
    """Most readers of JSON would round a large integer."""
    return {name: f"{bits:x}" for name, bits in signal.items()}


def _from_hex(signal: dict[str, str]) -> dict[str, int]:
    return {name: int(bits, 16) for name, bits in signal.items()}
