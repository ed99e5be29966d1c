"""The commands that measure this machine."""

from pathlib import Path
from typing import Annotated

import typer

import xbackend
from xbackend.cli.options import AsJson
from xbackend.cli.output import print_all, print_json, tell
from xbackend.model.codec import to_data
from xbackend.model.runs.roofline import peaks
from xbackend.report.text import plain, table_of


def limits(as_json: AsJson = False) -> None:
    """Measure the GPU's bandwidths, and its peak for each kind of arithmetic."""
    found = xbackend.limits()
    if as_json:
        print_json(to_data(found))
        return
    table = table_of(
        "arithmetic", "TFLOP/s", "ridge, FLOPs a byte", numbers=("TFLOP/s", "ridge, FLOPs a byte")
    )
    for unit, peak in peaks(found).items():
        table.add_row(unit, f"{peak / 1e3:,.1f}", f"{peak / found.copy_gb_s:.1f}")
    rates = {"copy": found.copy_gb_s, "read": found.read_gb_s, "write": found.write_gb_s, "L2": found.l2_gb_s}
    print_all([plain(", ".join(f"{name} {rate:,.0f} GB/s" for name, rate in rates.items() if rate)), table])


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
