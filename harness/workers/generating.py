"""The generator's services. Only workers import this, since generating runs torch."""

from __future__ import annotations

from typing import Any

from torchtrip.generators import generate as generator
from torchtrip.generators.base.options import GeneratorOptions
from torchtrip.oracles.types import records

Json = dict[str, Any]


def prepare() -> None:
    generator.prepare()


def choices() -> Json:
    return dict(generator.choices())


def validate(generator_options: Json) -> None:
    generator.validate(_aim(generator_options))


def generate(seed: int, index: int, generator_options: Json) -> Json:
    return records.dump(generator.generate(seed, index, _aim(generator_options)))


def _aim(fields: Json) -> GeneratorOptions:
    typed: Json = {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}
    return GeneratorOptions(**typed)
