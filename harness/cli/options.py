"""The options that several commands share, and the types of their values."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from torchtrip.oracles.types.settings import EVERY, SettingError, Settings
from torchtrip.oracles.types.verdicts import Rank

Decorator = Callable[[Any], Any]

_SECONDS = {"h": 3600, "m": 60, "s": 1}


class UserPath(click.Path):
    """A shell does not expand the ~ of `--corpus=~/c`."""

    def __init__(self, dir_okay: bool = True) -> None:
        super().__init__(dir_okay=dir_okay, path_type=Path)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(os.path.expanduser(_given(value)), param, ctx)


def _given(value: Any) -> Any:
    """An empty value is most often a shell variable that is not set."""
    if not str(value).strip():
        raise click.BadParameter("it is empty")
    return value


def _duration(value: Any) -> float:
    text = str(value).strip().lower()
    if re.fullmatch(r"(\d+(\.\d+)?[hms])+", text):
        seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(r"([\d.]+)([hms])", text))
    else:
        seconds = float(text) if re.fullmatch(r"\d+(\.\d+)?", text) else 0.0
    if not 0 < seconds < math.inf:
        raise click.BadParameter(f"{value!r} is not a length of time such as 90s, 10m or 1h30m")
    return seconds


def _shard(value: Any) -> tuple[int, int]:
    parts = re.fullmatch(r"(\d+)/(\d+)", str(value))
    if not parts or not 1 <= int(parts[1]) <= int(parts[2]):
        raise click.BadParameter(f"{value!r} is not of the form I/N with I from 1 to N, such as 2/4")
    return int(parts[1]), int(parts[2])


def _split(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    names = tuple(filter(None, (name.strip() for value in values for name in value.split(","))))
    if values and not names:
        raise click.BadParameter("it is empty")
    return names


def _parsed(parse: Callable[[Any], Any]) -> Callable[[click.Context, click.Parameter, Any], Any]:
    return lambda context, parameter, value: None if value is None else parse(value)


not_empty = _parsed(_given)


def together(*decorators: Decorator) -> Decorator:
    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def names(flag: str, help: str) -> Decorator:
    return click.option(flag, metavar="A,B", multiple=True, callback=_split, help=help)


def duration(flag: str, name: str, default: str | None, help: str) -> Decorator:
    return click.option(
        flag, name, metavar="TIME", default=default, show_default=True, callback=_parsed(_duration), help=help
    )


def output_file(flag: str, name: str, help: str) -> Decorator:
    return click.option(flag, name, metavar="FILE", type=UserPath(dir_okay=False), help=help)


def folder(flag: str, name: str, default: str | None, help: str, required: bool = False) -> Decorator:
    settings = {"default": default, "show_default": True} if default else {"required": required}
    return click.option(flag, name, metavar="DIR", type=UserPath(), help=help, **settings)


def workers(timeout: str, memory: float | None = 4) -> Decorator:
    """Gives the arguments of `cli.setup.setup_from`."""
    return together(
        click.option(
            "--python",
            metavar="EXE",
            multiple=True,
            help="Run cases with this interpreter's torch. May be repeated.",
        ),
        duration("--timeout", "timeout", timeout, "The limit for one case on one path."),
        click.option(
            "--memory",
            metavar="GB",
            type=click.FloatRange(min=0, min_open=True),
            default=memory,
            show_default=True if memory else "half of the machine's",
            help="The limit for one worker.",
        ),
    )


paths = names(
    "--paths", "Paths such as export+onnx:opset=18, or groups such as default, torchscript and all."
)
jobs = click.option(
    "--jobs", "-j", type=click.IntRange(min=1), show_default="all cores", help="Workers at a time."
)
json_file = output_file("--json", "json_file", "Write the results as JSON.")
corpus = folder("--corpus", "corpus_folder", "corpus", "The corpus.")
seed = click.option("--seed", type=int, show_default="random", help="The seed of the cases.")
torch = names("--torch", "Run cases with this release, which is installed if need be: 2.16, latest, or own.")
baseline = click.option(
    "--baseline",
    callback=not_empty,
    metavar="EXE|RELEASE",
    help="Fail only for what does not fail so on this interpreter, or on this release of torch.",
)
save_python = click.option(
    "--save-python",
    callback=not_empty,
    metavar="EXE",
    help="On paths that end in save or lite, save with this interpreter's torch.",
)
fail_on = click.option(
    "--fail-on",
    type=click.Choice([*map(str, Rank), "refusal"]),
    metavar=f"[{'|'.join(Rank)}]",
    default=Rank.EXCEPTION.value,
    show_default=True,
    callback=_parsed(Rank),
    help="The lowest rank of finding that fails the run.",
)
max_file_size = click.option(
    "--max-file-size",
    metavar="MB",
    type=click.FloatRange(min=0, min_open=True),
    default=5,
    show_default=True,
    help="The limit for a case file.",
)
path = click.option(
    "--path",
    "--paths",
    "path",
    metavar="PATH",
    callback=not_empty,
    show_default="the one that fails",
    help="The path.",
)
tolerances = together(
    *(
        click.option(
            f"--{name}",
            metavar="[OUTPUT=]X",
            multiple=True,
            help=f"Your own {kind} tolerance, for all outputs or for one. May be repeated.",
        )
        for name, kind in (("atol", "absolute"), ("rtol", "relative"))
    ),
    click.option(
        "--metric",
        metavar="[OUTPUT:]METRIC",
        multiple=True,
        help="Judge by top1, 'top5>=0.99', 'cosine>=0.999' or 'sqnr>=40'. May be repeated.",
    ),
    click.option(
        "--generate",
        metavar="N",
        type=click.IntRange(min=0),
        help="Feed a language model its own cache for N steps.",
    ),
    click.option(
        "--provider",
        "providers",
        metavar="NAME[:KEY=VALUE]",
        multiple=True,
        help="Run ONNX on this execution provider, such as CUDA. May be repeated, the preferred first.",
    ),
    click.option(
        "--session-option",
        "session_options",
        metavar="KEY=VALUE",
        multiple=True,
        help="An option of ONNX Runtime's session, such as intra_op_num_threads=4. May be repeated.",
    ),
)


def with_settings(arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments, with the tolerances and waivers made into one."""
    atol, rtol = (
        dict(text.rpartition("=")[::2] for text in arguments.pop(name)) for name in ("atol", "rtol")
    )
    others = [
        arguments.pop(name, ()) for name in ("metric", "allow", "ignore_outputs", "generate", "providers")
    ]
    texts = arguments.pop("session_options")
    session = dict(text.partition("=")[::2] if "=" in text else ("", text) for text in texts)
    try:
        return {"settings": Settings.of(atol, rtol, *[*others, session]), **arguments}
    except SettingError as error:
        raise click.UsageError(str(error)) from None


def tolerance_flags(given: Settings) -> list[str]:
    flags = [
        (f"--{name}", f"{value:g}" if output == EVERY else f"{output}={value:g}")
        for name, pairs in (("atol", given.atol), ("rtol", given.rtol))
        for output, value in pairs
    ]
    flags += [("--metric", text) for text in given.arguments()["metric"]]
    flags += [("--generate", str(given.generate))] if given.generate else []
    flags += [("--provider", text) for text in given.providers]
    flags += [("--session-option", "=".join(pair)) for pair in given.session_options]
    return [word for pair in flags for word in pair]


generator_options = together(
    click.option(
        "--ops", type=click.IntRange(1, 1000), show_default="varied", help="Operator calls in a program."
    ),
    names("--enable", "Features or operators to have in every program: see `torchtrip features`."),
    names("--disable", "Features or operators to leave out."),
    names("--only-ops", "Call only these operators and layers, or your own: MODULE:OPERATOR[=SAMPLES]."),
)


def campaign(default_time: str) -> Decorator:
    return together(
        duration("--time", "seconds", None, f"The budget, minimizing included.  [default: {default_time}]"),
        click.option("--cases", type=click.IntRange(min=1), help="Stop after this many cases."),
        seed,
        jobs,
        corpus,
        paths,
        generator_options,
        click.option("--minimize/--no-minimize", default=True, help="Reduce each new finding."),
        click.option("--guide/--no-guide", default=True, help="Use coverage, the seed pool and mutation."),
        click.option(
            "--pool",
            "pool_file",
            metavar="FILE",
            type=UserPath(dir_okay=False),
            show_default="in the corpus's .work",
            help="The seed pool to start from and to add to, even under generator options.",
        ),
        click.option(
            "--shipped-pool/--no-shipped-pool", default=True, help="Start from torchtrip's seeds too."
        ),
        fail_on,
        workers("30s"),
        torch,
        baseline,
        click.option(
            "--changed",
            metavar="WHAT",
            multiple=True,
            callback=_split,
            help="Aim at this: FILE.py, FILE.py:FUNCTION, an operator such as aten.elu, or a diff.",
        ),
        save_python,
        click.option(
            "--shard",
            metavar="I/N",
            default="1/1",
            callback=_parsed(_shard),
            help="Take the Ith of N disjoint shares.",
        ),
        click.option("--resume/--no-resume", default=False, help="Carry on a campaign that was cut short."),
        click.option(
            "--scheduler", metavar="ADDRESS", callback=not_empty, help="Run on this Dask scheduler's workers."
        ),
        json_file,
    )
