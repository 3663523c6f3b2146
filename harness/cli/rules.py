"""`torchtrip rules`."""

from __future__ import annotations

from pathlib import Path

from torchtrip.harness.cli import terminal
from torchtrip.harness.workers.executor import PLAIN
from torchtrip.harness.workers.interpreters import Interpreters, Setup
from torchtrip.oracles.types.request import Input, Request


def rules(json_file: Path | None) -> int:
    with Interpreters(Setup()) as interpreters:
        rows = interpreters.executors[0].call("list_rules", Request(Input(""), PLAIN))
    terminal.table(("name", "verdict", "reason"), (list(row.values()) for row in rows))
    terminal.write_json(json_file, {"rules": rows})
    return 0
