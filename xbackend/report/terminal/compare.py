"""A run that `compare` made: one row for each callable."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.text import Text

from xbackend.isa.resources import Resources
from xbackend.model.code.names import is_mendable, short_name
from xbackend.model.runs.key import format_settings
from xbackend.model.runs.ranking import fastest
from xbackend.model.runs.record import Record
from xbackend.model.runs.roofline import roofline
from xbackend.model.words import count
from xbackend.report.kernel.answer import advice_on
from xbackend.report.kernel.parts import rival_parts
from xbackend.report.kernel.prices import major_rules
from xbackend.report.kernel.shape import launch_summary
from xbackend.report.predicted import LIMITERS, with_band
from xbackend.report.runs import comparison
from xbackend.report.runs.cases import gathered, grouped
from xbackend.report.runs.conditions import (
    error_text,
    extremes_text,
    is_wrong_on_extremes,
    remarks,
    spread_text,
    status_text,
)
from xbackend.report.runs.explain import explain, standing
from xbackend.report.runs.predicted import BEST, predicted_standing
from xbackend.report.runs.simulated import outcome_style, outcome_text
from xbackend.report.terminal.kernel import render_around
from xbackend.report.terminal.sheet import Sheet
from xbackend.report.terminal.tuning import TIME_HEADINGS
from xbackend.report.text import bullets, hanging, listed, microseconds, one_row, percent, plain, title_line


def render_comparison(records: Sequence[Record]) -> Iterator[RenderableType]:
    for rivals in grouped(records, lambda record: record.key.rivalry).values():
        key, sound = rivals[0].key, [each for each in rivals if not each.status.failed]
        tone = "bold yellow" if len(sound) == len(rivals) else "bold red"
        yield from (plain(each, tone) for each in comparison.doubts(rivals))
        yield from (plain(each, "bold") for each in comparison.verdicts(rivals))
        advice = advice_on(
            part for each in sound for part in rival_parts(each.key.variant if len(rivals) > 1 else "", each)
        )
        if not advice and (text := comparison.nothing_to_change(rivals)):
            yield plain(text, "bold")
        yield from render_around(
            advice,
            [
                title_line(key.probe, f"{key.arch} {format_settings(key.parameters)}"),
                _timed_sheet(rivals) if rivals[0].device else _simulated_sheet(rivals),
                *_on_predictions(rivals),
                *_remark_lines(rivals),
                *bullets(explain({"": rivals})),
            ],
        )
        for record in rivals:
            for why in dict.fromkeys(launch.why_no_code for launch in record.launches if launch.why_no_code):
                yield hanging(Text("no SASS", "yellow"), plain(f"{record.key.variant}: {why}"))


def _timed_sheet(rivals: Sequence[Record]) -> Sheet:
    numbers = ("us", "±", "rank", "predicted us", "warm", "host", "GB/s", "roof", "err")
    rows = [(record.key.variant, *_cells(record, fastest(rivals))) for record in rivals]
    optional = ("±", "warm", "GB/s", "host", "roof")
    return Sheet(("", *numbers, "extremes", "main kernel"), rows, numbers, ["extremes"], optional=optional)


def _simulated_sheet(rivals: Sequence[Record]) -> Sheet:
    counted = ("instructions", "sectors", "wavefronts")
    rows = []
    for record in rivals:
        check, work = (record.simulated.check, record.simulated.counts) if record.simulated else (None, None)
        counts = (work.instructions, work.global_sectors, work.shared_wavefronts) if work else (0,) * 3
        outcome = status_text(record) if record.status.failed else outcome_text(record)
        kernels = dict.fromkeys(short_name(each.demangled) for each in record.artifacts)
        rows.append(
            (
                record.key.variant,
                plain(outcome, outcome_style(record)),
                *_predicted_cells(record, rivals),
                error_text(check) if check else "",
                *(f"{each:,}" if work else "" for each in counts),
                one_row(plain("\n".join(kernels))),
            )
        )
    headings = ("", "simulated", *TIME_HEADINGS, "err", *counted, "kernels")
    return Sheet(headings, rows, (*TIME_HEADINGS[:2], "err", *counted), optional=("kernels", *counted[::-1]))


def _predicted_cells(record: Record, rivals: Sequence[Record]) -> tuple[str, str, str]:
    if record.predicted is None:
        return "", "", ""
    rank = predicted_standing(record, rivals) or "unchecked"
    return (
        with_band(record.predicted),
        "" if rank == BEST and len(rivals) == 1 else rank,
        LIMITERS[record.predicted.limiter],
    )


def _on_predictions(rivals: Sequence[Record]) -> Iterator[RenderableType]:
    yield from bullets(comparison.predicted_differences(rivals))
    for why, names in gathered(
        (r.why_no_prediction, r.key.variant) for r in rivals if r.why_no_prediction
    ).items():
        yield hanging(Text("no prediction", "yellow"), plain(f"{listed(names)}: {why}"))


def _remark_lines(rivals: Sequence[Record]) -> Iterator[RenderableType]:
    """A line for each distinct remark, with the callables that it applies to."""
    checks = ((each, each.simulated.check) for each in rivals if each.simulated)
    simulated = ((remark, each.key.variant) for each, check in checks if check for remark in check.remarks)
    measured = ((remark, each.key.variant) for each in rivals for remark in remarks(each))
    for remark, own in gathered((*measured, *simulated)).items():
        yield hanging(Text("note", "yellow"), plain(f"{listed(own)}: {remark}"))


def _cells(record: Record, best: Record | None) -> list[Text]:
    if (timing := record.timing) is None or record.check is None:
        return [*[Text()] * 10, plain(status_text(record), "red")]
    figures = (
        microseconds(timing.median_us),
        spread_text(timing).removeprefix("±"),
        standing(record, best) if record.ranked else "none",
        with_band(record.predicted) if record.predicted else "",
        microseconds(record.warm_timing.median_us) if record.warm_timing else "",
        microseconds(record.host_us) if record.host_us else "",
        f"{record.bandwidth_gb_s:,.0f}" if record.bandwidth_gb_s else "",
        percent(place.share) if (place := roofline(record)) else "",
        error_text(record.check),
    )
    extremes = plain(extremes_text(record), "yellow" if is_wrong_on_extremes(record) else "")
    return [*map(plain, figures), extremes, _main_kernel(record)]


def _main_kernel(record: Record) -> Text:
    if (launch := record.main_launch) is None:
        return Text()
    name = short_name(launch.name)
    if others := len(record.launches) - 1:
        name += f", and {count(others, 'other launch', 'other launches')}"
    rules = major_rules(h for each in record.artifacts if is_mendable(each.origin) for h in each.hazards)
    shape = next((each.shape for each in record.artifacts if each.code_sha256 == launch.code_sha256), None)
    facts = launch_summary(
        launch.grid,
        launch.block,
        0,
        Resources(launch.registers, launch.shared_bytes),
        shape,
        launch.occupancy,
    )
    return Text.assemble(
        plain(name),
        "  ",
        plain(", ".join(rules), "yellow"),
        plain(f"\n{facts}" if launch.grid else "", "dim"),
    )
