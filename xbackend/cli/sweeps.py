"""The commands that build cells: `run` and `decide`."""

import re
from pathlib import Path
from typing import Annotated

import typer

import xbackend
from xbackend.api.sweep import DEFAULT_TIMEOUT
from xbackend.cli.options import AsJson, Repeated, SuiteFolder
from xbackend.cli.output import noting_interruption, print_all, print_json, progress_display
from xbackend.errors import UsageError
from xbackend.model.codec import to_data
from xbackend.model.frontend import backends, frontends
from xbackend.model.runs.record import Status
from xbackend.model.typed import listed_values
from xbackend.pipeline.plan import MOST_CELLS
from xbackend.pipeline.store import DEFAULT_PARENT
from xbackend.report.export.frame import to_rows
from xbackend.report.text import plain

Variants = Annotated[Repeated, typer.Option(metavar="NAMES", help="Such as naive,tuned.")]
Settings = Annotated[
    Repeated,
    typer.Option("--set", metavar="NAME=VALUES", help="A parameter or an option, such as depth=8,16."),
]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="By default a new one in results/raw.")]
NoGpu = Annotated[bool, typer.Option("--no-gpu", help="Launch nothing on the GPU.")]
Gpu = Annotated[str | None, typer.Option(metavar="NAME", help="Predict for this card, and launch nothing.")]
NoSimulate = Annotated[bool, typer.Option("--no-simulate", help="Verify and predict nothing on the CPU.")]
Jobs = Annotated[int | None, typer.Option(metavar="N", help="Compiles at once.")]
Timeout = Annotated[float, typer.Option(metavar="SECONDS", help="For one launch.")]
Resume = Annotated[bool, typer.Option("--resume", help="Keep what --out, or the newest run, has finished.")]
MaxCells = Annotated[int, typer.Option(metavar="N", help="Refuse a larger sweep.")]
Pythons = Annotated[
    Repeated, typer.Option("--python", metavar="ENV", help="Also use this environment's compilers.")
]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Send the cells to a Dask cluster.")]


def run(
    probes: Annotated[
        Repeated, typer.Argument(metavar="[PROBE]...", help="Probes or groups; by default the core group.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every probe and variant.")] = False,
    backend: Annotated[Repeated, typer.Option(metavar="NAMES", help=f"{', '.join(backends())}.")] = None,
    variant: Variants = None,
    arch: Annotated[Repeated, typer.Option(metavar="NAMES", help="By default the GPU's, or sm_90.")] = None,
    settings: Settings = None,
    pythons: Pythons = None,
    suite: SuiteFolder = None,
    out: Out = None,
    resume: Resume = False,
    max_cells: MaxCells = MOST_CELLS,
    gpu: Gpu = None,
    no_gpu: NoGpu = False,
    no_simulate: NoSimulate = False,
    no_predict: Annotated[bool, typer.Option("--no-predict", help="Predict no times.")] = False,
    ptxas: Annotated[
        str | None, typer.Option(metavar="PATH", help="Also assemble all PTX with this.")
    ] = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    timeout: Timeout = DEFAULT_TIMEOUT,
    ncu: Annotated[bool, typer.Option("--ncu", help="Also read counters with Nsight Compute.")] = False,
    as_json: AsJson = False,
) -> None:
    """Compile, grade, verify and time probes. Without a GPU, the times are predicted."""
    with noting_interruption(out or DEFAULT_PARENT), progress_display() as progress:
        result = xbackend.run(
            probes or (),
            backends=backend or (),
            variants=variant or (),
            archs=arch or (),
            settings=_parse_settings(settings or []),
            suite=suite,
            out=out,
            gpu=not no_gpu if gpu is None else gpu,
            ptxas=ptxas,
            jobs=jobs,
            timeout=timeout,
            progress=progress,
            ncu=ncu,
            everything=everything,
            resume=resume,
            max_cells=max_cells,
            pythons=pythons or (),
            scheduler=scheduler,
            simulate=not no_simulate,
            predict=not no_predict,
        )
    print_run(result, as_json)
    raise typer.Exit(1 if result.failed else 0)


def decide(
    probe: Annotated[str, typer.Argument(metavar="PROBE")],
    backend: Annotated[Repeated, typer.Option(metavar="NAMES", help=f"{', '.join(frontends())}.")] = None,
    variant: Variants = None,
    arch: Annotated[Repeated, typer.Option(metavar="NAMES", help="By default all.")] = None,
    settings: Settings = None,
    full: Annotated[
        bool, typer.Option("--full", help="Every combination, not one change at a time.")
    ] = False,
    pythons: Pythons = None,
    suite: SuiteFolder = None,
    out: Out = None,
    resume: Resume = False,
    max_cells: MaxCells = MOST_CELLS,
    gpu: Gpu = None,
    no_gpu: NoGpu = False,
    no_simulate: NoSimulate = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    timeout: Timeout = DEFAULT_TIMEOUT,
    as_json: AsJson = False,
) -> None:
    """Put the frontends side by side on a probe: speed, effort and shape."""
    with noting_interruption(out or DEFAULT_PARENT), progress_display() as progress:
        found = xbackend.decide(
            probe,
            backends=backend or (),
            variants=variant or (),
            archs=arch or (),
            settings=_parse_settings(settings or []),
            full=full,
            pythons=pythons or (),
            suite=suite,
            out=out,
            gpu=not no_gpu if gpu is None else gpu,
            jobs=jobs,
            timeout=timeout,
            progress=progress,
            resume=resume,
            max_cells=max_cells,
            scheduler=scheduler,
            simulate=not no_simulate,
        )
    if as_json:
        print_json(
            {
                "run": str(found.run.path),
                "forms": to_data(found.forms),
                "choices": to_data(found.choices),
                "side_by_side": to_data(found.side_by_side),
            }
        )
    else:
        print_all([*found.renderables(), plain(f"Records: {found.run.path}")])
    # A wrong result under a changed option is a finding, and not a failure.
    broken = (r for r in found.run.failed if not (r.status is Status.WRONG_RESULT and r.key.changed_options))
    raise typer.Exit(1 if any(broken) else 0)


def print_run(result: xbackend.Run, as_json: bool) -> None:
    if as_json:
        cells = to_rows([(str(result.path), result.records)])
        print_json({"run": str(result.path), "missing": list(map(str, result.missing)), "cells": cells})
    else:
        print_all([*result.renderables(), plain(f"Records: {result.path}")])


def _parse_settings(items: list[str]) -> dict[str, list[str]]:
    """The values of each name in the `--set` items. `depth=8,16,chains=2` sets two parameters."""
    settings: dict[str, list[str]] = {}
    for item in items:
        # A comma before a name starts the next parameter.
        for part in re.split(r",(?=[^,]*=)", item):
            name, _, values = (each.strip() for each in part.rpartition("="))
            if not name or not all(each.strip() for each in values.split(",")):
                raise UsageError(f"cannot read --set {item!r}; write NAME=VALUE[,VALUE...], as in depth=8,16")
            settings.setdefault(name, []).extend(listed_values(name, values))
    return settings
