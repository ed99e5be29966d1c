"""The commands that measure this machine."""

from pathlib import Path
from typing import Annotated

import typer

import xbackend
from xbackend.cli.options import AsJson
from xbackend.cli.output import print_all, print_json, tell
from xbackend.model.codec import to_data
from xbackend.report.conditions import limits_text
from xbackend.report.text import plain, table_of


def limits(as_json: AsJson = False) -> None:
    """Measure the GPU's copy bandwidth, FP32 peak and tensor-core peak."""
    found = xbackend.limits()
    if as_json:
        print_json(to_data(found))
        return
    ridges = (peak / found.copy_gb_s for peak in (found.fp32_gflops, found.tensor_gflops))
    ridge = "The ridge is at {:.0f} FLOPs a byte in FP32, and at {:.0f} on the tensor cores.".format(*ridges)
    print_all([plain(limits_text(found)), plain(ridge)])


def calibrate(
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="By default where analyses look for it.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Measure what this GPU's instructions cost, for the cycle model."""
    tell("compiling, timing and fitting the probes takes about a minute")
    found, path = xbackend.calibrate(out)
    if as_json:
        print_json({"file": str(path), **to_data(found)})
        return
    numbers = ("interval", "latency", "read latency", "hold", "lead")
    table = table_of(f"{found.gpu}, cycles", *numbers, numbers=numbers)
    for kind, cost in found.costs.items():
        table.add_row(plain(kind), *(plain(value or "") for value in vars(cost).values()))
    errors = f"{found.mean_error:.1%} on average and {found.worst_error:.1%} at worst"
    print_all(
        [
            table,
            plain(f"The model misses its {len(found.probes)} probes by {errors}."),
            plain(f"Stored: {path}"),
        ]
    )
