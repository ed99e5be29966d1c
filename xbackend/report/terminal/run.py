"""A run in the terminal: what failed and who wins, and then a table for each probe."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.text import Text

from xbackend.model.frontend import CALLABLE, LIBRARY
from xbackend.model.runs.key import short_names
from xbackend.model.runs.record import Record, Status, environment_names
from xbackend.model.words import count
from xbackend.report.kernel.counters import render_profiles
from xbackend.report.kernel.findings import hazard_notes
from xbackend.report.runs.cases import by_probe, cases_of, common_settings, gathered, grouped, spelled
from xbackend.report.runs.conditions import caveats, no_gpu_text, remarks, roofs_texts, status_text
from xbackend.report.runs.contests import Contest, contest, overall, tie_rule
from xbackend.report.runs.explain import explain
from xbackend.report.runs.orderings import family_table
from xbackend.report.runs.predicted import (
    difference_sentences,
    lead_sentences,
    leads,
    prediction_legend,
    prediction_notes,
)
from xbackend.report.runs.simulated import simulation_notes, tally
from xbackend.report.runs.subsets import name_of
from xbackend.report.terminal.compare import render_comparison
from xbackend.report.terminal.run_table import ProbeTable, own_hazards
from xbackend.report.terminal.sheet import Sheet
from xbackend.report.text import bullets, hanging, listed, plain, table_of, title_line

# A run of several probes tells only so many of each one's differences.
_MOST_SENTENCES = 8
_MOST_NAMES = 6


def render_run(records: Sequence[Record]) -> Iterator[RenderableType]:
    probes = by_probe(records)
    contests = {
        probe: found for probe, own in probes.items() if (found := contest(own, "us")) and found.is_measured
    }
    # A comparison opens in its own words.
    is_comparison = len(probes) == 1 and not _of_probes(records)
    if not is_comparison:
        yield _tally(records)
        yield from _failures(_of_probes(records))
    if len(probes) > 1:
        yield from _measured_leads(contests)
        yield from _predicted_leads(_of_probes(records))
    for probe, own in probes.items():
        yield from () if is_comparison else [Text()]
        if own[0].key.backend == CALLABLE:
            yield from render_comparison(own)
        else:
            yield from _probe(own, contests.get(probe), _MOST_SENTENCES if len(probes) > 1 else None)
    yield Text()
    errors = (each.control.error for record in records for each in record.artifacts if each.control)
    for error, cells in Counter(filter(None, errors)).items():
        yield hanging(Text("control", "yellow"), plain(f"{count(cells, 'cell')}: {error}"))
    yield from _conditions(records, tie_rule(contests.values()))
    if len(probes) > 1:
        yield Text(
            "`xbackend show RUN --probe NAME` tells all of one probe, and `show RUN CELL` of one cell.", "dim"
        )


def _tally(records: Sequence[Record]) -> Text:
    failed = sum(record.status.failed for record in records)

    def some(number: int, what: str) -> str:
        return f"{number:,} {what}" if number else ""

    counts = (
        some(sum(bool(record.timing) for record in records), "verified and timed"),
        tally(records),
        some(sum(record.status is Status.UNSUPPORTED for record in records), "unsupported"),
        f"{failed:,} failed",
        some(sum(record.cached for record in records), "from the cache"),
    )
    return Text(
        f"{count(len(records), 'cell')}: {', '.join(filter(None, counts))}.", "bold red" if failed else "bold"
    )


def _failures(records: Sequence[Record]) -> Iterator[RenderableType]:
    """Each cause once, with the cells that failed for it."""
    named = zip(short_names([record.key for record in records]), records, strict=True)
    failures = gathered(((status_text(each), each.cause), name) for name, each in named if each.status.failed)
    for (status, cause), names in failures.items():
        more = [count(len(names) - _MOST_NAMES, "other")] if len(names) > _MOST_NAMES else []
        yield hanging(plain(status, "red"), plain(f"{listed([*names[:_MOST_NAMES], *more])}: {cause}"))


def _measured_leads(contests: dict[str, Contest]) -> Iterator[RenderableType]:
    if contests:
        yield plain(overall(contests)[0], "bold")
        yield Sheet(
            ("probe", "with each rival's fastest variant"),
            [(probe, each.verdict) for probe, each in contests.items()],
        )


def _predicted_leads(records: Sequence[Record]) -> Iterator[RenderableType]:
    rows = [
        (f"{probe} {lead.scope}".rstrip(), lead.leaders, lead.time, lead.limiter)
        for probe, own in by_probe(records).items()
        for lead in leads(own)
    ]
    if rows:
        yield Sheet(("probe", "predicted fastest", "predicted time", "limited by"), rows)


def _of_probes(records: Sequence[Record]) -> list[Record]:
    """Without the cells of `compare`, which tell their own failures and notes."""
    return [each for each in records if each.key.backend != CALLABLE]


def _probe(records: Sequence[Record], result: Contest | None, most: int | None) -> Iterator[RenderableType]:
    common = dict(common_settings(records))
    common.pop("environment", None)
    yield title_line(records[0].key.probe, spelled(common))
    yield from (plain(each) for each in (*([result.verdict] if result else []), *lead_sentences(records)))
    yield ProbeTable(records)
    yield from bullets((*difference_sentences(records), *explain(cases_of(records), most)))
    yield from _other_families(records)
    yield from _unsupported(records)
    yield from hazard_notes((r.key.backend, *each) for r in records for each in own_hazards(r))
    for remark, own in gathered((remark, each) for each in records for remark in remarks(each)).items():
        yield hanging(Text("note", "yellow"), plain(f"{name_of(own, records)}: {remark}"))
    yield from render_profiles(records)


def _other_families(records: Sequence[Record]) -> Iterator[RenderableType]:
    """A table of the metric families but the first, which the sentences above it cover."""
    caption, headings, rows = family_table(records, skip=1)
    if rows:
        table = table_of(*headings)
        for row in rows:
            table.add_row(*map(plain, row))
        yield plain(caption, "dim")
        yield table


def _unsupported(records: Sequence[Record]) -> Iterator[RenderableType]:
    missing = [record for record in records if record.status is Status.UNSUPPORTED]
    for cause, same in grouped(missing, lambda record: record.cause).items():
        cells = dict.fromkeys(f"{record.key.backend}/{record.key.variant}" for record in same)
        yield hanging(Text("unsupported", "dim"), plain(f"{', '.join(cells)}: {cause}"))


def _conditions(records: Sequence[Record], ties: str) -> Iterator[RenderableType]:
    """How the figures were taken, and what makes them less trustworthy."""
    for environment, name in environment_names(records).items():
        if name:
            yield plain(f"Environment {environment}: {name}.")
    devices = ", ".join(sorted({record.device.name for record in records if record.device}))
    if any(record.timing for record in records):
        has_baselines = any(record.key.backend == LIBRARY for record in records)
        yield plain(
            f"Median device time on {devices} with a cold L2, ± half the interquartile range, against the "
            "best rival. err is the largest absolute error, warm the time with a warm L2, and host the "
            f"CPU's cost of a call.{' Baselines are in brackets.' if has_baselines else ''} {ties}",
            "dim",
        )
        yield from (plain(f"The roofs, as measured: {each}.", "dim") for each in roofs_texts(records))
        yield from (plain(caveat, "yellow") for caveat in caveats(records))
    elif records and not devices:
        yield Text(no_gpu_text(records), "yellow")
    elif records:
        yield plain(f"Nothing was timed on {devices}.", "yellow")
    if legend := prediction_legend(_of_probes(records)):
        yield plain(legend, "dim")
    yield from (
        plain(note, "yellow")
        for note in (*simulation_notes(_of_probes(records)), *prediction_notes(_of_probes(records)))
    )
    for why in dict.fromkeys(record.why_no_profile for record in records if record.why_no_profile):
        yield plain(f"No counters: {why}.", "yellow")
