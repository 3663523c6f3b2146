"""`torchtrip pool`."""

from __future__ import annotations

from collections import Counter
from pathlib import Path

from torchtrip.harness.cli import terminal
from torchtrip.harness.reports.text import count
from torchtrip.harness.seeds import store
from torchtrip.harness.seeds.pool import SeedPool


def merge(others: tuple[Path, ...], out: Path, newest: bool) -> int:
    seeds = [seed for file in others for seed in store.read(file)]
    _describe(out, store.add(out, seeds, lambda pool: (pool.of_newest() if newest else pool).packed()))
    return 0


def show(file: Path | None) -> int:
    _describe(file or store.SHIPPED, SeedPool(store.read(file or store.SHIPPED)))
    return 0


def _describe(file: Path, pool: SeedPool) -> None:
    counts = Counter((seed.torch, seed.path) for seed in pool)
    terminal.table(["torch", "Path", "Seeds"], [[*key, f"{n:,}"] for key, n in sorted(counts.items())])
    terminal.say(f"{file}: {count(len(pool), 'seed')}, {file.stat().st_size / 1e6:.1f} MB")
