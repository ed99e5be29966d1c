"""What happened: which cells ran, who was fastest, and how the figures move along each axis."""

from collections import Counter
from collections.abc import Iterator, Sequence

from xbackend.model.key import LIBRARY
from xbackend.model.ranking import fastest, ties, time_of
from xbackend.model.record import Record, Status
from xbackend.report.cases import cases_of, grouped
from xbackend.report.conditions import caveats
from xbackend.report.findings.sweeps import TIME, Quantity, metrics_of, rate_of, sweeps, trends
from xbackend.report.findings.wording import at_most
from xbackend.report.orderings import orderings, tiers
from xbackend.report.subsets import has_short_name, label, name_of, place_of
from xbackend.report.text import count, listed, microseconds, percent, span

_HOST = Quantity("host cost", "us", lambda record: record.host_us, microseconds)
_MOST_LEVELS = 12
_LEVEL_WITHIN = 0.03


def observation(records: Sequence[Record]) -> Iterator[str]:
    timed = [record for record in records if record.timing and not record.status.failed]
    yield from _census(records, timed)
    yield from at_most(4, _absences(records), "cause")
    swept = sweeps(timed)
    yield from _winners(timed, is_swept=bool(swept))
    yield from at_most(2, _against_baselines(timed), "baseline")
    for axis, series in swept.items():
        yield from at_most(6 if len(swept) == 1 else 3, trends(axis, series, timed), f"trend along {axis}")
    if not swept:
        yield from (_levels(metric, timed) for metric in metrics_of(timed)[:1])
    yield from orderings(timed)
    yield from _host_cost(timed)
    yield from caveats(records)


def _census(records: Sequence[Record], timed: Sequence[Record]) -> Iterator[str]:
    if not timed:
        built = [record for record in records if record.artifacts]
        archs = listed(list(dict.fromkeys(record.key.arch for record in built or records)))
        why = "" if any(record.device for record in records) else ", as the run used no GPU"
        yield f"{_some(built, records)} compiled for {archs}. Nothing was timed{why}."
        return
    devices = listed(sorted({record.device.name for record in timed if record.device})) or "a GPU"
    errors = [record.check.max_abs_error for record in timed if record.check]
    result = f"within {max(errors):.1e} (absolute)" if any(errors) else "exactly"
    checked = f", and matched the reference {result}" if len(errors) == len(timed) else ""
    yield f"{_some(timed, records)} ran on {devices}{checked}."
    if unranked := [record for record in timed if not record.ranked]:
        is_all = len(unranked) == len(timed)
        yield (
            f"No cell is ranked; a call takes {TIME.over(timed)}."
            if is_all
            else f"Not ranked: {name_of(unranked, records)}."
        )


def _some(cells: Sequence[Record], records: Sequence[Record]) -> str:
    return f"{len(cells)} of " * (len(cells) < len(records)) + count(len(records), "cell")


def _absences(records: Sequence[Record]) -> Iterator[str]:
    absent = [record for record in records if record.status.failed or record.status is Status.UNSUPPORTED]
    absent.sort(key=lambda record: not record.status.failed)
    for (status, cause), same in grouped(absent, lambda record: (record.status, record.cause)).items():
        what = f"Failed ({status})" if status.failed else "Unsupported"
        yield f"{what} {place_of(same, records)}" + (f": {cause.rstrip('.')}." if cause else ".")


def _winners(timed: Sequence[Record], is_swept: bool) -> Iterator[str]:
    ranked = [record for record in timed if fastest([record])]
    contests = [(rivals, best) for rivals in cases_of(ranked).values() if (best := fastest(rivals))]
    if not contests:
        return
    winners = [record for rivals, best in contests for record in rivals if ties(record, best)]
    figures = TIME.over(winners)
    # A probe with metrics of its own measures those, not a rate.
    if not winners[0].metrics and (rate := rate_of(winners)):
        figures += f" ({rate.over(winners)})"
    if all(len(rivals) == 1 for rivals, _ in contests):
        yield from [f"A call takes {figures}."] * (not is_swept)
    elif len(winners) == len(ranked):
        yield f"All rivals tie, at {figures}."
    elif has_short_name(winners, ranked):
        yield f"Fastest, at {figures}: {name_of(winners, ranked)}."
    else:
        wins = [f"{name} in {number}" for name, number in Counter(map(label, winners)).most_common(3)]
        yield f"Fastest most often in {count(len(contests), 'case')}, ties included: {listed(wins)}."


def _against_baselines(timed: Sequence[Record]) -> Iterator[str]:
    pairs = [
        (best, baseline)
        for rivals in cases_of(timed).values()
        if (baseline := fastest([record for record in rivals if record.key.backend == LIBRARY]))
        for backend, own in grouped(rivals, lambda record: record.key.backend).items()
        if backend != LIBRARY and (best := fastest(own))
    ]
    for name, same in grouped(pairs, lambda pair: pair[1].key.form).items():
        shares = [
            f"{backend} {span((time_of(baseline) / time_of(best) for best, baseline in own), percent)}"
            for backend, own in grouped(same, lambda pair: pair[0].key.backend).items()
        ]
        scope = "" if len(same) == len(pairs) else ", where that is the fastest baseline"
        yield f"At their best, against the speed of {name}{scope}: {listed(shares)}."


def _levels(metric: Quantity, timed: Sequence[Record]) -> str:
    measured = [record for record in timed if metric.of(record) is not None]
    levels = tiers(measured, lambda record: metric.of(record) or 0, _LEVEL_WITHIN)[::-1]
    # Back in the table's order, which the names follow.
    levels = [[record for record in measured if any(record is each for each in level)] for level in levels]
    texts = [f"{metric.over(level)} {place_of(level, measured)}" for level in levels]
    if len(texts) > _MOST_LEVELS:
        return f"{metric.name} runs from {texts[0]} to {texts[-1]}."
    return f"{metric.name} is {'; '.join(texts)}."


def _host_cost(timed: Sequence[Record]) -> Iterator[str]:
    if bound := [record for record in timed if (record.host_us or 0) > time_of(record)]:
        by_backend = grouped(bound, lambda record: record.key.backend)
        costs = [f"{_HOST.over(own)} in {backend}" for backend, own in by_backend.items()]
        yield (
            f"A call costs the host more than the device ({TIME.over(bound)}) {place_of(bound, timed)}: "
            f"{listed(costs) if len(costs) > 1 else _HOST.over(bound)}."
        )
