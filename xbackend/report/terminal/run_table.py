"""One probe's cells in a table: the backends side by side, or a row for each cell where that is too wide."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, RenderableType
from rich.measure import Measurement
from rich.table import Table
from rich.text import Text

from xbackend.model.code.verdict import Hazard
from xbackend.model.frontend import LIBRARY
from xbackend.model.runs.ranking import fastest
from xbackend.model.runs.record import Record
from xbackend.model.runs.roofline import roofline
from xbackend.report.kernel.findings import Quoted, stage_name
from xbackend.report.kernel.prices import tagged
from xbackend.report.predicted import with_band
from xbackend.report.runs.cases import cases_of, grouped
from xbackend.report.runs.conditions import error_text, predicted_text, spread_text, why_untimed
from xbackend.report.runs.explain import standing
from xbackend.report.runs.orderings import families
from xbackend.report.runs.predicted import predicted_standing
from xbackend.report.runs.simulated import outcome_style, outcome_text
from xbackend.report.terminal.sheet import Sheet
from xbackend.report.text import graded, microseconds, percent, plain, table_of

_METRIC_UNITS = {"cycles_per_op": "cycles/op"}
_UNBOUNDED = 10_000
_NUMBERS = ("us", "±", "rank", "model", "GB/s", "of roof", "occ", "regs", "err", "warm", "host")
_HEADINGS = (
    "",
    "backend",
    "grade",
    *_NUMBERS[:4],
    "limit",
    "metrics",
    "cycles",
    *_NUMBERS[4:],
    "simulated",
    "",
)
_OPTIONAL = (
    "warm",
    "occ",
    "±",
    "err",
    "host",
    "cycles",
    "model",
    "regs",
    "GB/s",
    "of roof",
    "limit",
    "metrics",
)


@dataclass(frozen=True)
class ProbeTable:
    records: Sequence[Record]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[RenderableType]:
        table = _side_by_side(self.records)
        width = Measurement.get(console, options.update_width(_UNBOUNDED), table).maximum
        yield table if width <= options.max_width else _row_for_each(self.records)


def own_hazards(record: Record) -> list[tuple[Hazard, Quoted]]:
    """The largest hazard of each rule. A baseline has none, since the user cannot change its library."""
    own = () if record.key.backend == LIBRARY else record.contenders
    found = ((hazard, each.quoted_lines) for each in own for hazard in each.hazards)
    by_rule = grouped(sorted(found, key=lambda each: each[0].rank), lambda each: each[0].rule)
    return [same[0] for same in by_rule.values()]


def _by_variant(rivals: Sequence[Record]) -> Iterator[tuple[Text, list[Record]]]:
    """Each variant's label and cells. A baseline's label is in brackets."""
    rows = grouped(rivals, lambda record: (record.key.backend == LIBRARY, record.key.form))
    for (is_baseline, variant), records in rows.items():
        yield plain(f"({variant})" if is_baseline else variant.replace(",", "\n ")), records


def _case_row(case: str) -> Text:
    return plain(case.replace(" ", "\n"), "bold")


def _side_by_side(records: Sequence[Record]) -> Table:
    backends = list(dict.fromkeys(r.key.backend for r in records if r.key.backend != LIBRARY))
    is_simulated = any(record.simulated for record in records)
    table = table_of("", *(backends or [LIBRARY]), *(["simulated"] if is_simulated else []))
    for case, rivals in cases_of(records).items():
        if case:
            table.add_row(_case_row(case))
        for label, own in _by_variant(rivals):
            cells = {record.key.backend: _cell(record, rivals) for record in own}
            if LIBRARY in cells:
                table.add_row(label, cells[LIBRARY])
            else:
                table.add_row(label, *(cells.get(backend, "") for backend in backends), *_simulated(own))
    return table


def _row_for_each(records: Sequence[Record]) -> Sheet:
    rows: list[Sequence[object]] = []
    for case, rivals in cases_of(records).items():
        rows += [[_case_row(case)]] if case else []
        for label, own in _by_variant(rivals):
            rows += [("" if n else label, *_row(record, rivals)) for n, record in enumerate(own)]
    return Sheet(_HEADINGS, rows, _NUMBERS, ("simulated", "err"), optional=_OPTIONAL, names_left_out=False)


def _row(record: Record, rivals: Sequence[Record]) -> list[object]:
    """The cells under `_HEADINGS`, from the second on."""
    timing, predicted, place, held = record.timing, record.predicted, roofline(record), record.occupancy
    main = record.main_artifact if record.grade and not record.candidates else None
    if timing:
        rank, model = standing(record, fastest(rivals)), with_band(predicted) if predicted else ""
        times = [microseconds(timing.median_us), spread_text(timing).removeprefix("±"), rank, model, ""]
    elif predicted:
        times = [with_band(predicted), "", predicted_standing(record, rivals), "", predicted.limiter]
    else:
        times = [""] * 5
    remarks = [*_candidates(record), *_controls(record), *_hazard_tags(record)]
    remarks += [] if timing or predicted else [_why(record)]
    return [
        "" if record.key.backend == LIBRARY else record.key.backend,
        _grade(record),
        *times,
        ", ".join(_metrics(record)),
        "".join(_cycles(record)),
        _bandwidth(record),
        percent(place.share) if place and not _cycles(record) else "",
        f"{held.share:.0%}" if held and timing else "",
        (main and main.resources.registers) or "",
        error_text(record.check) if record.check else "",
        microseconds(record.warm_timing.median_us) if record.warm_timing else "",
        microseconds(record.host_us) if record.host_us else "",
        plain(outcome_text(record), outcome_style(record)),
        Text("\n").join(remarks),
    ]


def _simulated(records: Sequence[Record]) -> list[Text]:
    """A row's entry in the column `simulated`, if any: one outcome for all its cells, or one for each."""
    own = [record for record in records if record.simulated]
    if len(own) == len(records) and len(set(map(outcome_text, own))) == 1:
        return [plain(outcome_text(own[0]), outcome_style(own[0]))]
    lines = [plain(f"{each.key.backend}: {outcome_text(each)}", outcome_style(each)) for each in own]
    return [Text("\n").join(lines)] if lines else []


def _grade(record: Record) -> Text:
    if record.candidates:
        grades = dict.fromkeys(each.verdict.grade for each in record.candidates if each.verdict)
        return Text(" or ").join(map(graded, grades))
    return graded(record.grade) if record.grade else Text()


def _candidates(record: Record) -> list[Text]:
    return [plain(f"{len(record.candidates)} candidates", "dim")] if record.candidates else []


def _controls(record: Record) -> list[Text]:
    controls = (artifact.control for artifact in record.artifacts if artifact.control)
    return [
        Text.assemble(("control: ", "dim"), graded(each.verdict.grade) if each.verdict else "none")
        for each in controls
    ]


def _hazard_tags(record: Record) -> list[Text]:
    return [plain(f"! {tagged(each)}", "yellow") for each, _ in own_hazards(record) if not each.is_minor]


def _why(record: Record) -> Text:
    return plain(why_untimed(record), "red" if record.status.failed else "dim")


def _metrics(record: Record) -> list[str]:
    named = [
        f"{record.metrics[name]:.2f} {unit}" for name, unit in _METRIC_UNITS.items() if name in record.metrics
    ]
    # A family of metrics is told in a sentence below the table.
    return named or [f"{name} {value:.4g}" for name, value in record.metrics.items() if "." not in name]


def _bandwidth(record: Record) -> str:
    rate = record.bandwidth_gb_s
    return "" if not rate else f"{rate:,.0f}" if rate >= 10 else f"{rate:.2g}"


def _cell(record: Record, rivals: Sequence[Record]) -> Text:
    lines = []
    if record.candidates:
        lines += [_grade(record), *_candidates(record)]
    elif record.grade and (main := record.main_artifact):
        registers = main.resources.registers
        lines.append(Text.assemble(_grade(record), plain(f" {registers} reg" if registers else "", "dim")))
    if record.verdict and record.verdict.stage and not record.candidates:
        lines.append(plain(f"by {stage_name(record.verdict.stage)}", "dim"))
    lines += [*_controls(record), *_hazard_tags(record)]
    if record.timing is None and record.predicted:
        time = Text(f"{with_band(record.predicted, 'us')} {predicted_standing(record, rivals)}".rstrip())
        notes = [f"limit: {record.predicted.limiter}", *_cycles(record)]
        return Text("\n").join([*lines, time, *(plain(each, "dim") for each in notes)])
    if record.timing is None:
        return Text("\n").join([*lines, *(plain(each, "dim") for each in _cycles(record)), _why(record)])
    timing = record.timing
    spread = f" {spread_text(timing)}".rstrip()
    lines.append(Text(f"{microseconds(timing.median_us)} us{spread} {standing(record, fastest(rivals))}"))
    facts = _metrics(record)
    if bandwidth := _bandwidth(record):
        facts.append(f"{bandwidth} GB/s")
    if record.check:
        facts.append(f"{'err ' if record.check.max_abs_error else ''}{error_text(record.check)}")
    notes = [", ".join(facts), *(_cycles(record) or _shares(record))]
    if record.predicted:
        notes.append(f"model {with_band(record.predicted, 'us')}")
    if record.warm_timing and record.host_us is not None:
        notes.append(
            f"warm {microseconds(record.warm_timing.median_us)}, host {microseconds(record.host_us)} us"
        )
    return Text("\n").join([*lines, *(plain(each, "dim") for each in notes)])


def _cycles(record: Record) -> list[str]:
    """The cycle model's line, if any.

    A lower bound is shown only beside a measurement. A probe with metric families gets none: it times several
    loops.
    """
    measured, predicted = record.metrics.get("cycles_per_trip"), record.predicted_cycles
    if predicted is None or families(record) or (predicted[1] and measured is None):
        return []
    model = predicted_text(record)
    return [f"{model} cycles/trip" if measured is None else f"{measured:.0f}/trip, {model}"]


def _shares(record: Record) -> list[str]:
    place, held = roofline(record), record.occupancy
    shares = [f"{percent(place.share)} of roof"] if place else []
    if held:
        shares.append(f"occ {held.share:.0%}")
    return [", ".join(shares)] if shares else []
