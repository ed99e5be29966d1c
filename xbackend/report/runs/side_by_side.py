"""The backends of one probe side by side: what each one's plain and tuned forms take, and what they give."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from xbackend.model.frontend import CALLABLE, LIBRARY
from xbackend.model.runs.ranking import fastest, predicted_fastest, predicted_ratio
from xbackend.model.runs.record import Record, environment_names
from xbackend.report.runs.cases import backends_of, by_backend, cases_of, grouped
from xbackend.report.runs.overview import leader_of, relative_time


@dataclass(frozen=True)
class FormTime:
    """One cell's time. It has a prediction only if no rival was timed."""

    variant: str
    time_us: float | None
    predicted_us: float | None
    # Over that of the fastest rival, of whichever kind it has; 1 for a tie.
    relative_time: float | None


@dataclass(frozen=True)
class FormFacts:
    """A backend's plain form, or its tuned one, over all cases. What is not known is None."""

    variants: tuple[str, ...]
    # By case; None where the backend has no working cell.
    times: tuple[FormTime | None, ...]
    graded: int
    keep_shape: int
    # The most of any case, and the instructions of all.
    source_lines: int | None
    inline_ptx: tuple[str, ...] | None
    # Medians. A process's first compile also starts the compiler, and counts only if there is no other.
    compile_s: float | None
    is_first_compile: bool
    host_us: float | None


@dataclass(frozen=True)
class BackendSide:
    backend: str
    plain: FormFacts
    tuned: FormFacts


@dataclass(frozen=True)
class SideBySide:
    """One probe in one environment."""

    # The versions that tell the environment from the others; empty if there is only one.
    compilers: str
    cases: tuple[str, ...]
    sides: tuple[BackendSide, ...]
    # Whether the times are measured. Otherwise they are predicted, if there are any.
    is_measured: bool


def side_by_side(records: Sequence[Record]) -> list[SideBySide]:
    """A comparison for each environment in which several backends have working cells of this one probe."""
    usable = [
        each
        for each in records
        # A yardstick such as a plain copy is no form of the operation.
        if each.ranked
        and each.key.backend != CALLABLE
        and not (each.status.failed or each.key.changed_options)
        and (each.artifacts or each.timing)
    ]
    names = environment_names(records)
    found = (
        _comparison(own, names[name]) for name, own in grouped(usable, lambda r: r.key.environment).items()
    )
    return [each for each in found if len(each.sides) > 1]


def _comparison(records: Sequence[Record], compilers: str) -> SideBySide:
    is_measured = any(each.timing for each in records)
    records = [each for each in records if (each.timing if is_measured else each.predicted)] or records
    cases, sides = cases_of(records), []
    for backend in backends_of(records):
        own = [by_backend(rivals).get(backend, []) for rivals in cases.values()]
        plain = [min(cells, key=lambda each: each.order, default=None) for cells in own]
        tuned = [_tuned(cells) if cells else None for cells in own]
        sides.append(BackendSide(backend, *(_facts(each, cases.values()) for each in (plain, tuned))))
    return SideBySide(compilers, tuple(cases), tuple(sides), is_measured)


def _tuned(cells: Sequence[Record]) -> Record:
    """The fastest; among those that tie the best graded, and then the plainest. Without times, the last."""
    in_order = sorted(cells, key=lambda each: each.order)
    return leader_of(in_order) if fastest(cells) or predicted_fastest(cells) else in_order[-1]


def _time(record: Record, rivals: Sequence[Record]) -> FormTime:
    if record.timing:
        ratio = relative_time(record, best) if (best := fastest(rivals)) and fastest([record]) else None
        return FormTime(record.key.variant, record.timing.median_us, None, ratio)
    predicted_us = record.predicted.time_us if record.predicted else None
    return FormTime(
        record.key.variant, None, predicted_us, predicted_ratio(record, predicted_fastest(rivals))
    )


def _facts(by_case: Sequence[Record | None], cases: Iterable[Sequence[Record]]) -> FormFacts:
    cells = [each for each in by_case if each]
    efforts = [each.effort for each in cells if each.effort]
    # A baseline's kernels were compiled long ago.
    compiled = [each.effort for each in cells if each.effort and each.key.backend != LIBRARY]
    later = [each for each in compiled if not each.is_first_compile]
    inline = [each.inline_ptx for each in efforts if each.inline_ptx is not None]
    return FormFacts(
        variants=tuple(dict.fromkeys(each.key.variant for each in cells)),
        times=tuple(
            _time(each, rivals) if each else None for each, rivals in zip(by_case, cases, strict=True)
        ),
        graded=sum(bool(each.grade) for each in cells),
        keep_shape=sum(bool(each.grade and each.grade.holds) for each in cells),
        source_lines=max((each.source_lines for each in efforts if each.source_lines), default=None),
        inline_ptx=tuple(sorted({name for each in inline for name in each})) if inline else None,
        compile_s=_median(each.compile_s for each in later or compiled),
        is_first_compile=bool(compiled) and not later,
        host_us=_median(each.host_us for each in cells),
    )


def _median(values: Iterable[float | None]) -> float | None:
    known = [each for each in values if each is not None]
    return round(statistics.median(known), 3) if known else None
