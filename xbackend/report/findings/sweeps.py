"""Cells that differ along one axis, and the trends among them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median_low

from xbackend.model.runs.record import Record
from xbackend.model.runs.roofline import roofline
from xbackend.report.runs.cases import grouped
from xbackend.report.runs.explain import CLOSE
from xbackend.report.runs.orderings import clusters, families
from xbackend.report.runs.subsets import BACKEND, VARIANT, is_number, name_of, point_of
from xbackend.report.text import figure, listed, microseconds, span

_FEWEST_POINTS = 3
# Series that stay this near each other share a sentence.
_ALIKE = 0.15
# Neighbouring points this near each other are one level.
_LEVEL = 0.03
_MOST_LEVELS = 8


@dataclass(frozen=True)
class Quantity:
    name: str
    unit: str
    of: Callable[[Record], float | None]
    spell: Callable[[float], str] = figure

    def over(self, records: Sequence[Record]) -> str:
        values = [value for record in records if (value := self.of(record)) is not None]
        return f"{span(values, self.spell)} {self.unit}".strip()


TIME = Quantity("time", "us", lambda record: record.timing.median_us if record.timing else None, microseconds)
BANDWIDTH = Quantity("bandwidth", "GB/s", lambda record: record.bandwidth_gb_s)


def _gflops(record: Record) -> float | None:
    time_us = TIME.of(record)
    return record.work.flops / time_us / 1e3 if time_us and record.work.flops else None


_GFLOPS = Quantity("throughput", "GFLOP/s", _gflops)
_TFLOPS = Quantity("throughput", "TFLOP/s", _gflops, lambda value: figure(value / 1e3))


def rate_of(records: Sequence[Record]) -> Quantity | None:
    """The rate to quote: FLOP/s if arithmetic limits the work, and else bandwidth."""
    is_arithmetic = any((place := roofline(record)) and place.roof != "memory" for record in records)
    flops = _TFLOPS if any((_gflops(record) or 0) >= 1e3 for record in records) else _GFLOPS
    choices = (flops, BANDWIDTH) if is_arithmetic else (BANDWIDTH, flops)
    return next((rate for rate in choices if all(map(rate.of, records))), None)


def metrics_of(records: Sequence[Record]) -> list[Quantity]:
    """The probe's own metrics that belong to no `family.member` group."""
    names = (name for r in records for name in r.metrics if name.partition(".")[0] not in families(r))
    return [_metric(name) for name in dict.fromkeys(names)]


def _metric(name: str) -> Quantity:
    return Quantity(name, "", lambda record: record.metrics.get(name))


def varying_axes(records: Sequence[Record]) -> list[str]:
    """The axes on which the cells differ: parameters, options, the architecture and the environment."""
    points = [point_of(record) for record in records]
    axes = dict.fromkeys(axis for point in points for axis in point if axis not in (VARIANT, BACKEND))
    return [axis for axis in axes if len({point.get(axis) for point in points}) > 1]


def lines_along(axis: str, records: Sequence[Record]) -> list[list[Record]]:
    """Groups of cells that differ in `axis` alone."""
    lines = grouped(records, lambda record: frozenset({**point_of(record), axis: ""}.items()))
    return [line for line in lines.values() if len(line) > 1]


def sweeps(records: Sequence[Record]) -> dict[str, list[list[Record]]]:
    """For each numeric axis, its series in rising order."""
    found = {}
    for axis in varying_axes(records):
        numeric = [record for record in records if is_number(point_of(record).get(axis))]
        numeric.sort(key=lambda record: position(record, axis))
        if series := [line for line in lines_along(axis, numeric) if len(line) >= _FEWEST_POINTS]:
            found[axis] = series
    return found


def position(record: Record, axis: str) -> float:
    return float(point_of(record)[axis])


def trends(axis: str, series: Sequence[Sequence[Record]], among: Sequence[Record]) -> Iterator[str]:
    """Sentences on how a quantity moves along the axis.

    That is the probe's first metric, or else time, or a rate if the work differs along the axis.
    """
    cells = [record for line in series for record in line]
    is_work_equal = all(len({record.work for record in line}) == 1 for line in series)
    metric = next((each for each in metrics_of(cells) if all(each.of(r) is not None for r in cells)), None)
    quantity = metric or (None if is_work_equal else rate_of(cells)) or TIME
    for same in _alike(axis, series, quantity):
        who = name_of([record for line in same for record in line], among, without=[axis])
        yield f"The {quantity.name} of {who} {course(axis, same, quantity)}."


def course(axis: str, series: Sequence[Sequence[Record]], quantity: Quantity) -> str:
    """A phrase for how a quantity moves: each level if they are few, or else its ends and any turn.

    All the series must have the same positions on the axis.
    """
    levels: list[tuple[list[Record], list[float]]] = []
    before = math.nan
    for column in zip(*series, strict=True):
        values = [quantity.of(record) or 0 for record in column]
        if not math.isclose(median_low(values), before, rel_tol=_LEVEL):
            levels.append(([], []))
            before = median_low(values)
        levels[-1][0].append(column[0])
        levels[-1][1].extend(values)
    middles = [median_low(values) for _, values in levels]
    error = max(
        abs((value - m) / (m or 1)) for m, (_, own) in zip(middles, levels, strict=True) for value in own
    )
    within = f", to within {math.ceil(100 * error)}%" if error > 0.005 else ""

    def at(index: int, is_first: bool = False) -> str:
        points = levels[index][0]
        place = " to ".join(dict.fromkeys(str(point_of(each)[axis]) for each in (points[0], points[-1])))
        value = quantity.spell(middles[index])
        return (
            f"{value} {quantity.unit}".strip() + f" at {axis}={place}" if is_first else f"{value} at {place}"
        )

    if len(levels) <= _MOST_LEVELS:
        return f"is {listed([at(index, index == 0) for index in range(len(levels))])}{within}"
    turns = [
        f"{word} ({at(middles.index(pick(middles)))})"
        for word, pick in (("lowest", min), ("highest", max))
        if not math.isclose(pick(middles), pick(middles[0], middles[-1]), rel_tol=CLOSE)
    ]
    verb = "goes" if turns else "rises" if middles[-1] > middles[0] else "falls"
    between = f", and is {' and '.join(turns)} in between" if turns else ""
    return f"{verb} from {at(0, True)} to {at(-1)}{between}{within}"


def _alike(axis: str, series: Sequence[Sequence[Record]], quantity: Quantity) -> list[list[Sequence[Record]]]:
    def agree(line: Sequence[Record], other: Sequence[Record]) -> bool:
        return len(line) == len(other) and all(
            position(a, axis) == position(b, axis)
            and math.isclose(quantity.of(a) or 0, quantity.of(b) or 0, rel_tol=_ALIKE)
            for a, b in zip(line, other, strict=True)
        )

    return clusters(series, agree)
