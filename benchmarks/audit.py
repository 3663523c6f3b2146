"""Reduces a sample of a night's hits in full, and prints each beside the entry that it was counted under."""

from __future__ import annotations

import argparse
import json
import random
from collections import Counter
from pathlib import Path
from typing import Any

from torchtrip.harness.campaign.triaging import triage_raw
from torchtrip.harness.case_file import split_main_block
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.triage.known_entries import lookup_keys
from torchtrip.harness.triage.raw_failure import RawFailure
from torchtrip.harness.triage.triage import Found
from torchtrip.harness.workers.interpreters import Interpreters, Setup
from torchtrip.oracles.types.request import Input


def sample(findings: list[Any], size: int) -> list[tuple[str, Any]]:
    """An example stands for its share of its entry's hits, and is drawn with that weight."""
    chance = random.Random(0)
    drawn = [
        (chance.random() ** (len(finding["examples"]) / finding["hits"]), finding["id"], example)
        for finding in findings
        for example in finding["examples"]
    ]
    return sorted(((name, e) for _, name, e in sorted(drawn, key=lambda d: -d[0])[:size]), key=lambda d: d[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="the night's run.json")
    parser.add_argument("corpus", type=Path, help="the corpus as the night left it")
    parser.add_argument("--hits", type=int, default=100)
    arguments = parser.parse_args()
    corpus, outcomes = Corpus.existing(arguments.corpus), Counter[str]()
    with Interpreters(Setup()) as interpreters:
        for name, example in sample(json.loads(arguments.run.read_text())["findings"], arguments.hits):
            result = interpreters.executors[0].blame(Input(example["code"]), example["path"])
            # With no entry to know it by, triage takes every step.
            raw = RawFailure(example["code"], result)
            ending = triage_raw(raw, (), True, interpreters, lambda: False).ending if result.kind else None
            found = ending if isinstance(ending, Found) else None
            is_same = found and name in corpus.with_keys(lookup_keys(found.entry.own_keys))
            outcome = "same key" if is_same else "another key" if found else "no failure"
            outcomes[outcome] += 1
            print(f"## {outcome}: {name}", flush=True)
            if found:
                print(f"{found.entry.signature}\n{split_main_block(found.source)[0]}", flush=True)
    print(dict(outcomes))


if __name__ == "__main__":
    main()
