"""Sentences on why rivals differ. Each follows from the records' shapes and times, never from a name."""

from collections.abc import Callable, Iterator, Sequence

from xbackend.isa.instruction import Family, Space
from xbackend.model.key import LIBRARY
from xbackend.model.ranking import is_tie
from xbackend.model.record import Record
from xbackend.model.shape import Loop, Shape
from xbackend.report.text import count, listed, times

_MOST_CAUSES = 2


def time_of(record: Record) -> float:
    return record.timing.median_us if record.timing else float("inf")


def fastest(rivals: Sequence[Record]) -> Record | None:
    return min(
        (each for each in rivals if each.ranked and 0 < time_of(each) < float("inf")),
        key=time_of,
        default=None,
    )


def ties(first: Record, second: Record) -> bool:
    return first.timing is not None and second.timing is not None and is_tie(first.timing, second.timing)


def explain(rivals: Sequence[Record]) -> list[str]:
    """`rivals` share probe, parameters and GPU."""
    variants: dict[str, list[Record]] = {}
    for record in rivals:
        if record.artifacts and not record.status.failed and record.key.backend != LIBRARY:
            variants.setdefault(record.key.variant, []).append(record)
    sentences = [sentence for records in variants.values() for sentence in _across_backends(records)]
    return [*_across_variants(rivals, list(variants.values())), *sentences]


def _label(record: Record) -> str:
    return f"{record.key.backend}/{record.key.variant}"


def _slower(slow: Record, fast: Record) -> str:
    causes = [cause for compare in _COMPARISONS if (cause := compare(slow, fast))][:_MOST_CAUSES]
    why = f": it has {listed(causes)}" if causes else ", and the shapes of their code do not say why"
    return f"{_label(slow)} takes {times(time_of(slow) / time_of(fast))} as long as {_label(fast)}{why}."


def _across_variants(rivals: Sequence[Record], variants: Sequence[Sequence[Record]]) -> Iterator[str]:
    champions = sorted(filter(None, map(fastest, variants)), key=time_of)
    if not champions:
        yield from _grade_changes([max(records, key=_rank) for records in variants])
        return
    yield from (_slower(each, champions[0]) for each in champions[1:] if not ties(each, champions[0]))
    for baseline in rivals:
        is_slower = baseline.key.backend == LIBRARY and time_of(baseline) > time_of(champions[0])
        if is_slower and _launch_count(baseline, champions[0]):
            yield _slower(baseline, champions[0])


def _rank(record: Record) -> int:
    return record.grade.rank if record.grade else 0


def _grade_changes(records: Sequence[Record]) -> Iterator[str]:
    for record in records:
        if (verdict := record.verdict) and verdict.grade.rank:
            stage = {"frontend": ", already in its PTX", "ptxas": ", by ptxas"}.get(verdict.stage or "", "")
            yield f"{_label(record)} is {verdict.grade}{stage}: {verdict.reason}."


def _across_backends(records: Sequence[Record]) -> Iterator[str]:
    if len(records) < 2:
        return
    variant, backends = records[0].key.variant, listed([record.key.backend for record in records])
    if best := fastest(records):
        slower = [each for each in records if each.timing and not ties(each, best)]
        yield from (_slower(each, best) for each in slower)
        if not slower and all(each.timing for each in records):
            yield f"{variant}: {backends} tie."
    elif len({record.grade for record in records}) > 1:
        yield (
            f"{variant}: " + ", ".join(f"{record.key.backend} is {record.grade}" for record in records) + "."
        )
    yield from _math_modes(records)


def _math_modes(records: Sequence[Record]) -> Iterator[str]:
    # PTX names each rounding mode, where SASS has already expanded it.
    modes = {
        record.key.backend: {
            form for artifact in record.artifacts for form in (artifact.ptx_shape or artifact.shape).math
        }
        for record in records
    }
    shared = set.intersection(*modes.values())
    if own := [
        f"{backend} uses {listed(sorted(forms - shared))}"
        for backend, forms in modes.items()
        if forms - shared
    ]:
        yield f"{records[0].key.variant}: the math modes differ ({'; '.join(own)})."


def _on_shapes(compare: Callable[[Shape, Shape], str | None]) -> Callable[[Record, Record], str | None]:
    def on_records(slow: Record, fast: Record) -> str | None:
        return (
            compare(slow.artifacts[0].shape, fast.artifacts[0].shape)
            if slow.artifacts and fast.artifacts
            else None
        )

    return on_records


def _launch_count(slow: Record, fast: Record) -> str | None:
    if len(slow.launches) > len(fast.launches) > 0 and not ties(slow, fast):
        return f"{count(len(slow.launches), 'launch', 'launches')} against {len(fast.launches)}"
    return None


def _fp64(slow: Shape, fast: Shape) -> str | None:
    here = slow.families.get(Family.FP64, 0)
    return count(here, "FP64 instruction") if here and Family.FP64 not in fast.families else None


def _local_memory(slow: Shape, fast: Shape) -> str | None:
    uses = slow.widest(Family.STORE, Space.LOCAL) and not fast.widest(Family.STORE, Space.LOCAL)
    return "values in local memory" if uses else None


def _atomics(slow: Shape, fast: Shape) -> str | None:
    if slow.widest(Family.ATOMIC, Space.SHARED) or not fast.widest(Family.ATOMIC, Space.SHARED):
        return None
    return "global atomics with no shared-memory stage" if slow.widest(Family.ATOMIC, Space.GLOBAL) else None


def _warp_traffic(slow: Shape, fast: Shape) -> str | None:
    here, there = (shape.families.get(Family.WARP, 0) for shape in (slow, fast))
    return f"{here} warp votes and shuffles against {there}" if here > max(2 * there, 8) else None


def _fences(slow: Shape, fast: Shape) -> str | None:
    return "memory fences" if Family.FENCE in slow.families and Family.FENCE not in fast.families else None


def _load_width(slow: Shape, fast: Shape) -> str | None:
    narrow, wide = (shape.widest(Family.LOAD, Space.GLOBAL) for shape in (slow, fast))
    return f"{narrow}-bit loads against {wide}-bit" if 0 < narrow < wide else None


def _chain_loop(shape: Shape) -> Loop | None:
    """The loop that is mostly links of chains, if there is one."""
    loop = max(shape.loops, key=lambda loop: sum(chain.links for chain in loop.chains), default=None)
    return loop if loop and 3 * sum(chain.links for chain in loop.chains) >= loop.instructions else None


def _loop_overhead(slow: Shape, fast: Shape) -> str | None:
    here, there = _chain_loop(slow), _chain_loop(fast)
    if here is None or there is None:
        return None
    extra, least = ((loop.other + loop.control) / loop.unroll for loop in (here, there))
    return f"{extra:g} instructions a trip besides its chains, against {least:g}" if extra > least else None


def _length(slow: Shape, fast: Shape) -> str | None:
    """Only without loops is the length of the code the length of a thread's work."""
    if slow.loops or fast.loops or slow.accesses_of(Space.GLOBAL) != fast.accesses_of(Space.GLOBAL):
        return None
    here, there = (shape.instructions - shape.families.get(Family.NOP, 0) for shape in (slow, fast))
    return f"{here} instructions against {there}" if here > there else None


def _loads_in_flight(slow: Shape, fast: Shape) -> str | None:
    def widest_loads(shape: Shape) -> tuple[int, int]:
        loads = [(a.bits, a.count) for a in shape.accesses_of(Space.GLOBAL) if a.kind is Family.LOAD]
        return max(loads, default=(0, 0))

    (bits, here), (other_bits, there) = widest_loads(slow), widest_loads(fast)
    unrolled = slow.loops and fast.loops and bits == other_bits and there >= 2 * here > 0
    return f"less unrolling ({count(here, 'load')} against {there})" if unrolled else None


# From the costliest cause down.
_COMPARISONS = (
    *map(
        _on_shapes,
        (
            _atomics,
            _warp_traffic,
            _fences,
            _fp64,
            _local_memory,
            _load_width,
            _loop_overhead,
            _length,
            _loads_in_flight,
        ),
    ),
    _launch_count,
)
