"""The numbers on Nsight Compute's CSV pages (details, raw and source), in any locale."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

_DELIMITER = re.compile(r'(?:"[^"]*+"|[^",;\t]*+)([,;\t])')
_NUMBER = re.compile(r"[-+]?\d[\d.,'\u00a0\u202f ]{0,40}(?:[eE][-+]?\d{1,2})?")
_SPACING = re.compile(r"['\u00a0\u202f ]")
# A decimal mark follows a lone zero, or precedes other than three digits; or the other mark groups digits.
_DECIMAL = {
    mark: re.compile(
        rf"^[-+]?0\{mark}|\{mark}(?:\d{{1,2}}|\d{{4,}})(?:[eE].*)?$|\{other}\d{{3}}\{mark}|\{other}\d{{3}}\{other}"
    )
    for mark, other in (".,", ",.")
}
_UNIT = re.compile(r"([numKMGT]?)(?:s|second|byte|sector|request|inst|cycle|warp)")
_PREFIXES = {"n": 1e-9, "u": 1e-6, "m": 1e-3, "": 1.0, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
_NOT_METRICS = (
    "ID",
    "Process ID",
    "Host Name",
    "CC",
    "Device",
    "Context",
    "Stream",
    "Address",
    "Source",
    "Line No",
)


@dataclass
class Launch:
    """`values` are by metric name or label, in seconds, bytes and plain counts."""

    kernel: str
    # The row's other texts, such as its NVTX ranges.
    context: str = ""
    values: dict[str, float] = field(default_factory=dict)


Cell = tuple[Launch, str, str, str]


def parse_metrics(lines: Sequence[str]) -> list[Launch]:
    """A source page gives each column's sum over a kernel's instructions."""
    rows = list(_rows(lines))
    is_source = any("Address" in row for row in rows[:8])
    cells = list(_source_cells(rows) if is_source else _metric_cells(rows))
    cells = [cell for cell in cells if cell[1] not in _NOT_METRICS and _NUMBER.fullmatch(cell[3])]
    votes = {mark: sum(bool(pattern.search(cell[3])) for cell in cells) for mark, pattern in _DECIMAL.items()}
    if is_source and not any(votes.values()):
        # Its columns are counts, so a point that could be either mark groups digits.
        votes[","] = sum("." in cell[3] for cell in cells)
    decimal, grouping = ",." if votes[","] > votes["."] else ".,"
    for launch, name, unit, text in cells:
        try:
            number = float(_SPACING.sub("", text).replace(grouping, "").replace(decimal, "."))
        except ValueError:
            continue
        number *= _PREFIXES[scaled[1]] if (scaled := _UNIT.fullmatch(unit)) else 1
        launch.values[name] = (
            launch.values.get(name, 0.0) + number if is_source else launch.values.get(name, number)
        )
    launches = list({id(cell[0]): cell[0] for cell in cells}.values())
    # A source page may hold each kernel twice in a row.
    return [launch for launch, _ in groupby(launches)] if is_source else launches


def _rows(lines: Sequence[str]) -> Iterator[list[str]]:
    """Line by line, since Nsight Compute does not escape the quotes in source text."""
    for line in lines:
        if not line.startswith("==") and (delimiter := _DELIMITER.match(line)):
            try:
                yield [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter[1]))]
            except csv.Error:
                continue


def _metric_cells(rows: Sequence[list[str]]) -> Iterator[Cell]:
    headings: list[str] = []
    units: dict[str, str] = {}
    launches: dict[tuple[str, ...], Launch] = {}
    for row in rows:
        if "Kernel Name" in row and "ID" in row:
            headings, units = row, {}
            continue
        named = dict(zip(headings, row, strict=False))
        if not named.get("Kernel Name"):
            units = named or units
            continue
        identity = tuple(named.get(name, "") for name in ("ID", "Process ID", "Kernel Name"))
        ranges = " ".join(text for name, text in named.items() if "Range" in name)
        launch = launches.setdefault(identity, Launch(named["Kernel Name"], ranges))
        if "Metric Name" in named:
            # Such a chart's bars are called just ALU or LSU.
            is_pipe = re.match(r"Pipe Utilization.*active cycles", named.get("Body Item Label", ""))
            name = "Pipe " * bool(is_pipe) + named["Metric Name"]
            yield launch, name, named.get("Metric Unit", ""), named.get("Metric Value", "")
        else:
            yield from ((launch, name, units.get(name, ""), text) for name, text in named.items())


def _source_cells(rows: Sequence[list[str]]) -> Iterator[Cell]:
    headings: list[str] = []
    launch, by_name = Launch("(unnamed)"), {}
    seen: set[tuple[int, str]] = set()
    for row in rows:
        if row[0] == "Kernel Name" and len(row) > 1:
            launch = by_name[row[1]] = Launch(row[1])
        elif row[0] == "Function Name" and len(row) > 1:
            launch = by_name.setdefault(row[1], Launch(row[1]))
        elif "Address" in row:
            headings = row
        elif len(row) >= len(headings) > 0 and (address := row[headings.index("Address")]).startswith("0x"):
            # A page that is ordered by source line repeats instructions.
            if (id(launch), address) not in seen:
                yield from ((launch, name, "", text) for name, text in zip(headings, row, strict=False))
            seen.add((id(launch), address))
