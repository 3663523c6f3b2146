"""The generator's services. Only workers import this, since generating runs torch."""

from __future__ import annotations

import dataclasses
from typing import Any

from torchtrip.generators import generate as generator
from torchtrip.generators.aim import Aim

Json = dict[str, Any]


def prepare() -> None:
    generator.prepare()


def choices() -> Json:
    return dict(generator.choices())


def validate(aim: Json) -> None:
    generator.validate(_aim(aim))


def generate(seed: int, index: int, aim: Json) -> Json:
    return dataclasses.asdict(generator.generate(seed, index, _aim(aim)))


def _aim(fields: Json) -> Aim:
    typed: Json = {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}
    return Aim(**typed)
