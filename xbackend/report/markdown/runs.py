"""Runs as one Markdown page. The same records always give the same text."""

import re
from collections.abc import Iterator, Sequence

from xbackend.model.frontend import CALLABLE
from xbackend.model.runs.ranking import fastest
from xbackend.model.runs.record import Record, Status
from xbackend.model.runs.roofline import roofline
from xbackend.model.words import count
from xbackend.report.findings import findings
from xbackend.report.findings.sweeps import TIME, Quantity, metrics_of, rate_of
from xbackend.report.kernel.prices import major_rules
from xbackend.report.markdown.markup import bullets, escaped, table
from xbackend.report.predicted import with_band
from xbackend.report.runs.answer import answer, answer_legend, answer_rows
from xbackend.report.runs.cases import (
    backends_of,
    by_form,
    by_probe,
    case_settings,
    cases_of,
    common_settings,
    grouped,
    spelled,
)
from xbackend.report.runs.conditions import caveats, no_gpu_text, roofs_texts, spread_text, status_text
from xbackend.report.runs.explain import standing
from xbackend.report.runs.orderings import family_table
from xbackend.report.runs.overview import LEGEND, MatrixEntry, entries
from xbackend.report.runs.predicted import predicted_standing, prediction_legend, prediction_notes
from xbackend.report.runs.side_by_side import side_by_side
from xbackend.report.runs.simulated import outcome_text, simulation_notes, tally
from xbackend.report.runs.stored import StoredRun, incompleteness
from xbackend.report.text import listed, microseconds, percent, size

# A longer table is folded, so that the findings stay in sight.
_MOST_OPEN_ROWS = 18
_TIMERS = {"cupti": "CUPTI's kernel timestamps", "events": "CUDA events"}
_WORDS = ("variant", "backend", "grade", "status", "simulated", "limiter", "hazards")


def render_markdown(runs: Sequence[StoredRun]) -> str:
    return "\n\n".join(block for run in runs for block in _run(run, is_alone=len(runs) == 1)) + "\n"


def _run(run: StoredRun, is_alone: bool) -> Iterator[str]:
    records, probes = run.records, by_probe(run.records)
    timed, failed = sum(bool(r.timing) for r in records), sum(r.status.failed for r in records)
    yield f"# xbackend report: {escaped(run.name)}"
    counts = ", ".join(filter(None, (f"{timed} timed", tally(records), f"{failed} failed")))
    yield f"{count(len(records), 'cell')} of {count(len(probes), 'probe')}: {counts}."
    if run.missing:
        yield f"**{incompleteness(run.missing, records)}**"
        yield bullets(map(str, run.missing))
    if run.skipped:
        yield f"**Skipped {count(len(run.skipped), 'damaged record')}:**"
        yield bullets(run.skipped)
    if any(record.key.backend != CALLABLE for record in records):
        yield from _matrix(records, is_linked=is_alone)
    for probe, own in probes.items():
        yield f"## {escaped(probe)}"
        yield from _side_by_side(own)
        yield from _cells(own)
        yield from _families(own)
        for title, sentences in findings(own).items():
            yield f"### {title}"
            yield bullets(sentences)
    if records:
        yield "## Conditions"
        yield from _conditions(records)


def _matrix(records: Sequence[Record], is_linked: bool) -> Iterator[str]:
    def link(probe: str) -> str:
        """The probe's name, linked to its heading only where the anchor is certain."""
        is_plain = is_linked and re.fullmatch(r"[a-z][a-z0-9_]*", probe)
        return f"[{escaped(probe)}](#{probe})" if is_plain else escaped(probe)

    backends, rows = backends_of(records), []
    for probe, own in by_probe(records).items():
        row = entries(own)
        rows.append([link(probe), *(_entry(row[each]) if each in row else "" for each in backends)])
    yield table(["probe", *backends], rows)
    yield f"{LEGEND} {escaped(prediction_legend(records))}".rstrip()


def _entry(entry: MatrixEntry) -> str:
    failures = f"**{entry.failed} failed**" if entry.failed else ""
    return ", ".join(filter(None, (entry.state, escaped(entry.relative_time), failures))) or "not ranked"


def _side_by_side(records: Sequence[Record]) -> Iterator[str]:
    for found in side_by_side(records):
        sentences = (*([f"With {found.compilers}:"] if found.compilers else []), *answer(found))
        yield from map(escaped, filter(None, [" ".join(sentences)]))
        rows = ([*map(escaped, row)] for row in answer_rows(found))
        yield table(["", *(each.backend for each in found.sides)], rows)
        yield escaped(answer_legend(found))


def _cells(records: Sequence[Record]) -> Iterator[str]:
    common = common_settings(records)
    yield escaped(spelled({name: value for name, value in common.items() if name != "environment"}))
    axes = list(dict.fromkeys(name for r in records for name in case_settings(r) if name not in common))
    metrics = metrics_of(records)
    # A probe with metrics of its own measures those, not a rate.
    rate = None if metrics else rate_of([record for record in records if TIME.of(record)])
    rows = [
        (case_settings(record), _figures(record, rivals, metrics, rate))
        for rivals in cases_of(records).values()
        for same in by_form(rivals).values()
        for record in same
    ]
    columns = [name for name in rows[0][1] if any(figures[name] for _, figures in rows)]
    text = table(
        [*axes, *columns],
        (
            [*(escaped(case.get(name, "")) for name in axes), *(escaped(figures[name]) for name in columns)]
            for case, figures in rows
        ),
        numbers=set(columns) - set(_WORDS),
    )
    yield _folded(text, len(rows))


def _families(records: Sequence[Record]) -> Iterator[str]:
    caption, headings, rows = family_table(records)
    if rows:
        yield escaped(caption)
        yield _folded(table(headings, ([*map(escaped, row)] for row in rows)), len(rows))


def _folded(text: str, cells: int) -> str:
    is_long = cells > _MOST_OPEN_ROWS
    return f"<details><summary>{count(cells, 'cell')}</summary>\n\n{text}\n\n</details>" if is_long else text


def _figures(
    record: Record, rivals: Sequence[Record], metrics: Sequence[Quantity], rate: Quantity | None
) -> dict[str, str]:
    timing, main, held, place = record.timing, record.main_artifact, record.occupancy, roofline(record)
    is_timed = bool(timing and timing.median_us)
    measures = {each.name: each.over([record]) for each in metrics}
    if rate:
        measures[rate.unit] = rate.spell(value) if (value := rate.of(record)) else ""
        measures["of roof"] = percent(place.share) if place else ""
    grades = dict.fromkeys(each.verdict.grade for each in record.candidates if each.verdict)
    first = {
        "variant": record.key.form,
        "backend": "" if record.key.backend == CALLABLE else record.key.backend,
        "status": "" if record.status in (Status.OK, Status.COMPILED) else status_text(record),
        "grade": " or ".join(grades) or record.grade or "",
        "simulated": outcome_text(record),
        "time, us": microseconds(timing.median_us) if timing else "",
        "±": spread_text(timing).removeprefix("±") if timing else "",
        "rank": (standing(record, fastest(rivals)) if record.ranked else "unranked") if is_timed else "",
        "predicted, us": with_band(record.predicted) if record.predicted else "",
        "predicted rank": predicted_standing(record, rivals),
        "limiter": record.predicted.limiter.value if record.predicted else "",
    }
    last = {
        "host, us": microseconds(record.host_us) if record.host_us else "",
        "registers": str(main.resources.registers or "") if main else "",
        "occupancy": percent(held.share) if held else "",
        "hazards": ", ".join(major_rules(record.hazards)),
    }
    own = {f"metric {name}" if name in first | last else name: text for name, text in measures.items()}
    return first | own | last


def _conditions(records: Sequence[Record]) -> Iterator[str]:
    environments = grouped(records, lambda record: record.key.environment)
    for name, own in environments.items():
        if len(environments) > 1:
            yield f"### Environment {escaped(name)}"
        yield bullets(_environment(own))


def _environment(records: Sequence[Record]) -> Iterator[str]:
    devices = dict.fromkeys(record.device for record in records if record.device)
    for gpu in devices:
        yield (
            f"GPU: {gpu.name} ({gpu.arch}), {gpu.multiprocessors} multiprocessors, {size(gpu.memory_bytes)} "
            f"of memory, {size(gpu.l2_bytes)} of L2, driver for {gpu.driver}."
        )
    if not devices:
        yield no_gpu_text(records)
    yield from simulation_notes(records)
    yield from filter(None, [prediction_legend(records)])
    yield from prediction_notes(records)
    yield from (f"Roofs, as measured: {each}." for each in roofs_texts(records))
    versions = dict.fromkeys(f"{name} {version}" for r in records for name, version in r.versions.items())
    yield f"Versions: {', '.join(versions)}."
    if assemblers := list(_assemblers(records)):
        yield f"Assemblers: {listed(assemblers)}."
    for method, l2 in dict.fromkeys((r.timing.method, r.timing.l2) for r in records if r.timing):
        yield (
            f"Method: the median device time of one call, from {_TIMERS.get(method, method)}, with a {l2} "
            "L2. ± is half the interquartile range, rank the time against the fastest rival, and host the "
            "CPU's cost of a call. A difference inside the noise is a tie."
        )
    yield from caveats(records)
    days = sorted(record.created[:10] for record in records)
    yield f"Recorded: {' to '.join(dict.fromkeys((days[0], days[-1])))}."


def _assemblers(records: Sequence[Record]) -> Iterator[str]:
    """Each backend's ptxas version. A backend that used several lists the probes of each."""
    used = [(r.key, each.tools["ptxas"]) for r in records for each in r.artifacts if "ptxas" in each.tools]
    for backend, own in grouped(used, lambda each: each[0].backend).items():
        versions = grouped(own, lambda each: each[1])
        for version, same in versions.items():
            probes = ", ".join(dict.fromkeys(key.probe for key, _ in same))
            yield f"{version} for {backend}" + (f" (in {probes})" if len(versions) > 1 else "")
