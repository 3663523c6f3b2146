"""Declares the commands. Each one's work is imported only when it runs, which keeps `--help` quick."""

from __future__ import annotations

import importlib
import os
import re
from pathlib import Path
from typing import Any

import click

from torchtrip.harness.cli import configuration, options
from torchtrip.harness.reports import outputs
from torchtrip.oracles.stages.backends import saved_suffixes

# By the name of the argument. Every command's are checked here, before it does any work.
_OUTPUTS = {
    "json_file": outputs.JSON,
    "junit_file": outputs.JUNIT,
    "html_file": outputs.HTML,
    "minimized_file": outputs.MINIMIZED,
    "shortlist_file": outputs.SHORTLIST,
}


def _require_outputs(arguments: dict[str, Any]) -> None:
    wanted = [(arguments[name], kind) for name, kind in _OUTPUTS.items() if arguments.get(name)]
    if "reports" in arguments:
        wanted += outputs.in_reports(arguments["reports"])
    inputs = [*arguments.get("names", ()), *arguments.get("artifacts", ()), arguments.get("name")]
    outputs.require(wanted, filter(None, inputs))


def _run(function: str, arguments: dict[str, Any]) -> int:
    _require_outputs(arguments)
    baseline = arguments.get("baseline") or ""
    if arguments.get("scheduler") and (baseline or arguments["changed"]):
        raise click.UsageError(
            "--baseline and --changed read the sources on this machine, so they cannot go with --scheduler"
        )
    is_release = bool(re.fullmatch(r"\d+(\.\d+)+|latest|own", baseline)) and not os.path.exists(baseline)
    if releases := (*arguments.pop("torch", ()), *([baseline] if is_release else [])):
        if arguments.get("scheduler"):
            raise click.UsageError("--torch installs on this machine, so it cannot go with --scheduler")
        # A corpus may have entries of any path.
        paths = arguments["paths"] or ("all", "maintained")
        if arguments.get("artifacts") and arguments["paths"]:
            paths += ("export-all",)
        pythons_for = importlib.import_module("torchtrip.harness.cli.environments").pythons_for
        pythons = list(pythons_for(releases, paths))
        if is_release:
            arguments["baseline"] = pythons.pop()
        arguments["python"] += tuple(pythons)
    module, _, name = function.partition(":")
    return int(getattr(importlib.import_module(f"torchtrip.harness.cli.{module}"), name)(**arguments))


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="torchtrip")
@click.pass_context
def torchtrip(context: click.Context) -> None:
    """Find where torch.compile, torch.export, ONNX, ExecuTorch, TorchScript and XLA differ from eager.

    Check a change with `fuzz --baseline`, hunt with `nightly`, and gate a model with `check`.

    Exit status: 0 nothing new, 1 a finding, 2 bad usage or input, 3 the job could not be done.
    """
    context.default_map = configuration.defaults(torchtrip, Path.cwd())


@torchtrip.command()
@options.campaign("10m")
def fuzz(**arguments: Any) -> int:
    """Generate programs, compare paths, and save minimized findings."""
    return _run("fuzz:fuzz", arguments)


@torchtrip.command()
@options.campaign("1h")
@options.folder("--reports", "reports", "reports", "Where the JSON, JUnit, Markdown and HTML reports go.")
def nightly(**arguments: Any) -> int:
    """Replay the corpus, fuzz for the budget, and write the reports."""
    return _run("fuzz:fuzz", arguments)


@torchtrip.command()
@click.argument("names", metavar="FILE|DIR|MODULE:FUNCTION...", nargs=-1, required=True)
@options.paths
@click.option(
    "--artifact",
    "artifacts",
    metavar="FILE",
    multiple=True,
    type=options.UserPath(),
    help=f"Compare this saved file ({', '.join(saved_suffixes())}) in place of paths. May be repeated.",
)
@options.tolerances
@click.option(
    "--vary",
    metavar="N",
    type=click.IntRange(min=0),
    help="Try N more inputs on each path. 0 makes only the file's own calls.",
)
@click.option("--seed", type=int, default=0, help="The seed of that search.")
@options.names("--allow", "Do not fail on unsupported or inconclusive under these rules.")
@click.option(
    "--ignore-output",
    "ignore_outputs",
    metavar="NAME",
    multiple=True,
    help="Do not compare this output, such as boxes or 1. May be repeated.",
)
@click.option(
    "--strict", is_flag=True, help="Fail also on a path of a group that is missing or refuses the model."
)
@options.fail_on
@options.jobs
@options.workers("10m", memory=None)
@options.torch
@options.baseline
@options.save_python
@options.max_file_size
@options.json_file
@options.output_file("--junit", "junit_file", "Write the results as JUnit XML.")
@options.output_file("--html", "html_file", "Write a page of the results, with the error by depth.")
def check(**arguments: Any) -> int:
    """Compare your own models with eager on each path, or with the files that you ship."""
    return _run("check:check", options.with_settings(arguments))


@torchtrip.command()
@click.argument("name", metavar="FILE")
@options.path
@options.tolerances
@click.option(
    "--output", "-o", "minimized_file", type=options.UserPath(dir_okay=False), show_default="FILE.min.py"
)
@click.option(
    "--test",
    metavar="COMMAND",
    callback=options.not_empty,
    help="Keep a candidate if this shell command exits 0. Its file replaces {}, or else comes last.",
)
@options.duration("--time", "seconds", "10m", "Stop with the best result so far after this long.")
@options.jobs
@options.workers("60s", memory=None)
@options.save_python
@options.max_file_size
@options.json_file
def minimize(**arguments: Any) -> int:
    """Shrink a failing case file, or a script that compiles or exports, keeping the same failure."""
    return _run("minimize:minimize", options.with_settings(arguments))


@torchtrip.command()
@click.argument("corpus_folder", metavar="[DIR]", type=options.UserPath(), default="corpus")
@options.names("--paths", "Replay only the entries of these paths.")
@click.option("--record", is_flag=True, help="Write down on which torch each entry fails and passes.")
@options.fail_on
@options.jobs
@options.workers("60s")
@options.torch
@options.baseline
@options.save_python
@options.json_file
def replay(**arguments: Any) -> int:
    """Run the corpus again, and say what is known, fixed or regressed."""
    return _run("replay:replay", arguments)


@torchtrip.command()
@click.option("--cases", type=click.IntRange(min=1), required=True, help="How many.")
@options.folder("--out", "out", None, "The folder to write to.", required=True)
@options.seed
@options.names("--paths", "Write programs that these paths can take.")
@options.generator_options
def generate(**arguments: Any) -> int:
    """Write case files, and nothing else."""
    return _run("generate:generate", arguments)


@torchtrip.command()
@options.json_file
def features(**arguments: Any) -> int:
    """List what --enable, --disable and --only-ops can name."""
    return _run("generate:features", arguments)


@torchtrip.command()
@options.json_file
def rules(**arguments: Any) -> int:
    """List what makes a difference unsupported or inconclusive."""
    return _run("rules:rules", arguments)


@torchtrip.command()
@options.paths
@options.jobs
@options.workers("5m")
@options.json_file
def doctor(**arguments: Any) -> int:
    """Say which paths work here, and why the others do not."""
    return _run("doctor:doctor", arguments)


@torchtrip.command()
@click.argument("name", metavar="ID")
@options.corpus
@options.workers("60s")
def show(**arguments: Any) -> int:
    """Print an entry as Markdown for the issue form of the project at fault."""
    return _run("show:show", arguments)


@torchtrip.command()
@click.argument("name", metavar="FILE")
@click.option("--torch", "span", metavar="RANGE", help="The releases to search, such as 2.3..2.16.")
@options.path
@click.option("--yes", "-y", is_flag=True, help="Do not ask before downloading.")
@options.workers("5m", memory=None)
@options.max_file_size
@options.json_file
def bisect(**arguments: Any) -> int:
    """Name the torch release that broke or fixed a case."""
    return _run("bisect:bisect", arguments)


@torchtrip.command()
@click.argument("runs", metavar="[RUN.json|DIR]...", nargs=-1, type=options.UserPath())
@options.folder("--out", "reports", "reports", "Where the JSON, JUnit, Markdown and HTML reports go.")
def report(**arguments: Any) -> int:
    """Make the reports from the JSON of one campaign, or of several shards."""
    return _run("report:report", arguments)


@torchtrip.group()
def corpus() -> None:
    """List, shortlist, add, mark, fold and merge entries."""


@corpus.command("list")
@options.corpus
@options.json_file
def list_entries(**arguments: Any) -> int:
    """List the entries by priority."""
    return _run("corpus:list_entries", arguments)


@corpus.command()
@options.corpus
@click.option("--count", "most", type=click.IntRange(min=1), default=20, show_default=True, help="How many.")
@options.output_file(
    "--out", "shortlist_file", "Write the page here, with links from its folder, and print nothing."
)
def shortlist(**arguments: Any) -> int:
    """Print a Markdown page of the entries most worth filing."""
    return _run("corpus:write_shortlist", arguments)


@corpus.command()
@click.argument("name", metavar="FILE")
@options.corpus
@options.path
@click.option("--upstream", metavar="URL", help="The report of this bug.")
@click.option("--minimize/--no-minimize", default=True, help="Reduce it first.")
@options.jobs
@options.workers("60s", memory=None)
@options.max_file_size
def add(**arguments: Any) -> int:
    """Add a failing case file."""
    return _run("corpus:add", arguments)


@corpus.command()
@click.argument("name", metavar="ID")
@click.argument("status", type=click.Choice(["open", "fixed", "wontfix"]))
@options.corpus
@click.option("--upstream", metavar="URL", help="The report of this bug.")
def mark(**arguments: Any) -> int:
    """Set an entry's status."""
    return _run("corpus:mark", arguments)


@corpus.command()
@click.argument("name", metavar="DUPLICATE")
@click.argument("into", metavar="ID")
@options.corpus
def fold(**arguments: Any) -> int:
    """File an entry under another that has the same cause."""
    return _run("corpus:fold", arguments)


@corpus.command()
@click.argument("others", metavar="DIR...", nargs=-1, required=True, type=options.UserPath())
@options.corpus
def merge(**arguments: Any) -> int:
    """Take in the entries of other corpora."""
    return _run("corpus:merge", arguments)


@torchtrip.group()
def pool() -> None:
    """Show and merge seed pools."""


@pool.command("show")
@click.argument("file", required=False, type=options.UserPath(dir_okay=False))
def show_pool(**arguments: Any) -> int:
    """Count the seeds in FILE, or in the pool that comes with torchtrip."""
    return _run("pool:show", arguments)


@pool.command("merge")
@click.argument("others", metavar="FILE...", nargs=-1, required=True, type=options.UserPath(dir_okay=False))
@click.option("--out", required=True, type=options.UserPath(dir_okay=False), help="The pool to add them to.")
@click.option("--newest", is_flag=True, help="Keep only the seeds of the newest torch.")
def merge_pools(**arguments: Any) -> int:
    """Join pools, and drop the seeds that others make needless."""
    return _run("pool:merge", arguments)
