"""Sentences on why rivals differ."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from xbackend.model.key import LIBRARY
from xbackend.model.ranking import fastest, ties, time_of
from xbackend.model.record import Record
from xbackend.model.shape import fuses_more
from xbackend.report.causes import causes
from xbackend.report.text import listed, times

_MOST_CAUSES = 3
_STAGES = {"frontend": ", already in the PTX", "ptxas": ", by ptxas"}


@dataclass(frozen=True)
class _Remark:
    """`start`, a ratio if there is one, then `end`."""

    start: str
    ratio: float | None = None
    end: str = ""


def explain(cases: Mapping[str, Sequence[Record]]) -> list[str]:
    """Each case is a name and its rivals. What several cases have in common is said once."""
    merged: dict[tuple[str, str], dict[str, float | None]] = {}
    for case, rivals in cases.items():
        for remark in _remarks(rivals):
            merged.setdefault((remark.start, remark.end), {})[case] = remark.ratio
    sentences = []
    for (start, end), ratios in merged.items():
        known = sorted(filter(None, ratios.values()))
        span = " to ".join(dict.fromkeys(map(times, known[:1] + known[-1:])))
        scope = f"[{'; '.join(ratios)}] " if len(ratios) < len(cases) else ""
        sentences.append(f"{scope}{start}{span}{end}")
    return sentences


def standing(record: Record, best: Record | None) -> str:
    if best is None:
        return ""
    if record is best:
        return "best"
    return "tie" if record.ranked and ties(record, best) else times(time_of(record) / time_of(best))


def _remarks(rivals: Sequence[Record]) -> Iterator[_Remark]:
    variants: dict[str, list[Record]] = {}
    for record in rivals:
        if (record.artifacts or record.timing) and not record.status.failed and record.key.backend != LIBRARY:
            variants.setdefault(record.key.variant, []).append(record)
    if any(map(fastest, variants.values())):
        yield from _on_times(variants, [record for record in rivals if record.key.backend == LIBRARY])
    else:
        yield from _on_grades(variants)
    for records in (each for each in variants.values() if len(each) > 1):
        yield from _math_modes(records)
        yield from _contraction(records)


def _slower(subject: str, slow: Record, other: str, fast: Record) -> _Remark:
    found = causes(slow, fast)[:_MOST_CAUSES]
    why = f": it has {'; '.join(found)}" if found else ", and the shapes of their code do not say why"
    return _Remark(f"{subject} takes ", time_of(slow) / time_of(fast), f" as long as {other}{why}.")


def _on_times(variants: Mapping[str, Sequence[Record]], baselines: Sequence[Record]) -> Iterator[_Remark]:
    # Among those that tie, the first in the table leads, so that noise does not change the wording.
    leaders = {name: leader for name, records in variants.items() if (leader := _leader(records))}
    best = _leader(list(leaders.values()))
    assert best is not None
    for record in (*leaders.values(), *baselines):
        is_explained = record.key.backend != LIBRARY or causes(record, best)
        if record.timing and time_of(record) > time_of(best) and not ties(record, best) and is_explained:
            yield _slower(record.key.variant, record, best.key.variant, best)
    tied = []
    for name, leader in leaders.items():
        timed = [record for record in variants[name] if record.timing]
        slower = [each for each in timed if time_of(each) > time_of(leader) and not ties(each, leader)]
        for record in slower:
            yield _slower(f"{name}: {record.key.backend}", record, leader.key.backend, leader)
        if len(timed) > 1 and not slower:
            tied.append(name)
    if tied:
        yield _Remark(f"The frontends tie on {listed(tied)}.")


def _leader(records: Sequence[Record]) -> Record | None:
    best = fastest(records)
    return next((record for record in records if best and record.ranked and ties(record, best)), None)


def _on_grades(variants: Mapping[str, Sequence[Record]]) -> Iterator[_Remark]:
    kept = []
    for name, records in variants.items():
        changes: dict[tuple[str, str], list[Record]] = {}
        for record in records:
            if (verdict := record.verdict) and verdict.grade.rank and not _is_undecided(record):
                changes.setdefault((verdict.grade, _STAGES.get(verdict.stage or "", "")), []).append(record)
        for (grade, stage), same in changes.items():
            backends = listed([record.key.backend for record in same])
            reasons = [record.verdict.reason for record in same if record.verdict]
            whose = f"in {same[0].key.backend}, " if len(set(reasons)) > 1 else ""
            yield _Remark(f"{name} is {grade} in {backends}{stage}: {whose}{reasons[0]}.")
        if not changes and len(records) > 1:
            kept.append(name)
    if kept:
        yield _Remark(f"The frontends all keep the shape of {listed(kept)}.")


def _is_undecided(record: Record) -> bool:
    """Without a launch, an autotuner may yet pick a candidate that keeps the shape."""
    return any(each.verdict and not each.verdict.grade.rank for each in record.candidates)


def _math_modes(records: Sequence[Record]) -> Iterator[_Remark]:
    # PTX names each rounding mode, where SASS has already expanded it.
    modes = {
        record.key.backend: {
            form for each in record.artifacts for form in (each.ptx_shape or each.shape).math
        }
        for record in records
    }
    shared = set.intersection(*modes.values())
    own = [f"{name} uses {listed(sorted(forms - shared))}" for name, forms in modes.items() if forms - shared]
    if own:
        yield _Remark(f"{records[0].key.variant}: the math modes differ ({'; '.join(own)}).")


def _contraction(records: Sequence[Record]) -> Iterator[_Remark]:
    for record in records:
        fusing = [
            r.key.backend for r in records if fuses_more(r.artifacts[0].shape, record.artifacts[0].shape)
        ]
        if fusing:
            difference = f"{record.key.backend} multiplies and adds where {listed(fusing)} fuse the two"
            yield _Remark(f"{record.key.variant}: contraction differs ({difference}).")
