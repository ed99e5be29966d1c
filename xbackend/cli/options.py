"""Options that several commands share."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from xbackend.errors import UsageError

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON alone on standard output.")]
SuiteFolder = Annotated[Path | None, typer.Option(metavar="DIR", help="A folder of probes to use instead.")]
Repeated = list[str] | None
Expect = Annotated[str | None, typer.Option(metavar="OP:NxD", help="FFMA:8x16 is 8 chains, 16 deep.")]
KernelName = Annotated[str | None, typer.Option(metavar="NAME", help="A kernel's name, or part of it.")]
Arch = Annotated[str | None, typer.Option(metavar="NAME", help="Only this architecture, such as sm_90.")]
Block = Annotated[str | None, typer.Option(metavar="XxYxZ", help="A launch's block, as 256 or 32x8.")]
Arguments = Annotated[
    Repeated,
    typer.Option(
        "--arg",
        metavar="VALUE",
        help="A launch's arguments in order: float32:4096, 7, 0.5, or _ to skip one. Or POSITION=7, NAME=7.",
    ),
]
Html = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a page that needs no network.")]
Flags = Annotated[str, typer.Option(metavar="TEXT", help="For nvcc, such as '-DN=4 -Iinclude'.")]


def nvcc_flags(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise UsageError(f"cannot read --flags {text!r}: {error}") from None
