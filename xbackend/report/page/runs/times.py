"""Rivals' times with their spread, and the roofline."""

from collections.abc import Sequence

from xbackend.model.code.cost import PredictedTime
from xbackend.model.runs.ranking import fastest, predicted_fastest, predicted_time_of, time_of
from xbackend.model.runs.record import Limits, Record, Timing
from xbackend.model.runs.roofline import FP32, arithmetic_unit, peaks, roofline
from xbackend.report.page.blocks import Data, Inline, badge, link, meter, table, toned
from xbackend.report.page.runs.matrices import rank_text
from xbackend.report.page.runs.names import Names, series_style
from xbackend.report.predicted import with_band
from xbackend.report.runs.cases import by_backend, by_probe, grouped
from xbackend.report.runs.conditions import limits_text, spread_text
from xbackend.report.text import microseconds, percent

_MOST_DOTS, _LABEL_WIDTH = 48, 28
# As a multiple of the best time. One very slow rival would otherwise flatten all the other bars.
_LONGEST_BAR = 12
_HEADINGS = (
    "cell",
    "grade",
    "median µs",
    "predicted µs",
    "against best",
    "predicted limiter",
    "samples",
    "spread",
    "warm µs",
    "host µs",
)
_NUMBERS = ("against best", "spread", "warm µs", "host µs", "regs")


def rival_times(rivals: Sequence[Record], names: Names) -> Data | None:
    measured = [each.timing.median_us for each in rivals if each.timing]
    shown = measured or [each.predicted.time_us for each in rivals if each.predicted]
    if not shown:
        return None
    best, longest = fastest(rivals) or predicted_fastest(rivals), max(shown) or 1
    if best:
        longest = min(longest, _LONGEST_BAR * (time_of(best) if measured else predicted_time_of(best)))
    rows = []
    for record in sorted(rivals, key=time_of if measured else predicted_time_of):
        timing, place, held, main = record.timing, roofline(record), record.occupancy, record.main_artifact
        label = link(f"{record.key.backend}/{record.key.form}", names.cell(record))
        row: list[Inline] = [
            [label, toned(" not ranked", "dim")] if not record.ranked else label,
            badge(record.grade),
            {**meter(timing.median_us / longest, microseconds(timing.median_us)), "wide": True}
            if timing
            else "",
            _predicted(record.predicted, None if measured else longest),
            rank_text(record, rivals),
            record.predicted.limiter.value if record.predicted else "",
            _dots(timing) if timing else "",
            spread_text(timing) if timing else "",
            microseconds(record.warm_timing.median_us) if record.warm_timing else "",
            "" if record.host_us is None else microseconds(record.host_us),
            meter(place.share, percent(place.share)) if place else "",
            meter(held.share, f"{held.share:.0%}") if held else "",
            str((main and main.resources.registers) or ""),
        ]
        rows.append(row)
    return table([*_HEADINGS, "of the roof", "occupancy", "regs"], rows, _NUMBERS)


def _predicted(found: PredictedTime | None, longest_us: float | None) -> Inline:
    """A prediction, with a hatched bar if there is a scale for it. Beside measured bars it has none."""
    if found is None:
        return ""
    if longest_us is None:
        return toned(with_band(found), "dim")
    return {**meter(found.time_us / longest_us, with_band(found)), "wide": True, "predicted": True}


def _dots(timing: Timing) -> Inline:
    """Each sample's distance from the median, in percent. Of many, evenly spaced ranks stand for all."""
    ordered = sorted(timing.samples_us)
    if len(ordered) < 2 or not timing.median_us:
        return ""
    shown = min(len(ordered), _MOST_DOTS)
    picked = (ordered[round(n * (len(ordered) - 1) / (shown - 1))] for n in range(shown))
    tip = f"{len(ordered)} samples, from {ordered[0]:g} to {ordered[-1]:g} µs"
    return {"dots": [round(100 * (each / timing.median_us - 1), 2) for each in picked], "tip": tip}


def rooflines(records: Sequence[Record], names: Names) -> list[Data]:
    """A roofline plot for each machine, with the cells that state both their FLOPs and their bytes."""
    placed = [each for each in records if (place := roofline(each)) and place.intensity]
    machines = grouped(placed, lambda record: record.limits)
    return [_roofline(limits, own, names) for limits, own in machines.items() if limits]


def _roofline(limits: Limits, records: Sequence[Record], names: Names) -> Data:
    units = {FP32, *map(arithmetic_unit, records)}
    drawn = {unit: peak for unit, peak in peaks(limits).items() if unit in units}
    is_one_probe = len(by_probe(records)) == 1

    def point(record: Record) -> Data:
        return _point(record, names, record.key.form if is_one_probe else record.key.probe)

    series = [
        {"label": backend, "style": series_style(backend), "points": list(map(point, own))}
        for backend, own in by_backend(records).items()
    ]
    return {
        "type": "plot",
        "title": "Roofline",
        "note": f"Measured roofs: {limits_text(limits, units)}.",
        "x": "FLOPs a byte",
        "height": 360 if is_one_probe else 520,
        "roofs": {"slope": limits.copy_gb_s, "peaks": drawn},
        "measures": [{"label": "GFLOP/s", "series": series}],
    }


def _point(record: Record, names: Names, label: str) -> Data:
    place = roofline(record)
    assert place is not None
    cell = f"{record.key.probe} {record.key.form} {names.case(record)}"
    return {
        "x": place.intensity,
        "y": float(f"{record.work.flops / time_of(record) / 1e3:.5g}"),
        "route": names.cell(record),
        "tip": f"{cell}\n{microseconds(time_of(record))} µs, {percent(place.share)} of the {place.roof} roof",
        "label": label[:_LABEL_WIDTH],
        # Where labels compete for room, those nearest their roof come first.
        "rank": round(-place.share, 3),
    }
