"""Addresses that waste memory transactions."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from xbackend.analysis.addresses.banks import (
    BANK_BYTES,
    WIDEST_BYTES,
    conflict_degree,
    is_matrix,
    lane_bytes,
    ratio,
    sectors_of,
    stray_degree,
)
from xbackend.analysis.addresses.memory import KNOWN_OFFSETS, MemoryUse
from xbackend.analysis.code import Code
from xbackend.analysis.hazards.base import Finding, all_address_arithmetic, bases, is_global
from xbackend.analysis.hazards.tensor import transposed_bytes
from xbackend.isa.instruction import GLOBAL_SPACES, Family, Space
from xbackend.model.arch import SECTOR_BYTES
from xbackend.model.code.shape import Pattern
from xbackend.model.code.simulation import Counts

_MOST_FIELDS = 4
# So few lanes access a few scalars, such as one result for each row.
_FEW_LANES = 8


def _neighbours(code: Code, uses: Iterable[MemoryUse]) -> Iterable[list[MemoryUse]]:
    """Groups of accesses of one kind, in one loop, whose addresses differ by constants alone."""
    groups: dict[object, list[MemoryUse]] = {}
    for use in uses:
        loop = code.flow.loop_at(use.position)
        key = (use.op.family, use.address.terms, use.address.lanes, loop and loop.header)
        groups.setdefault(key, []).append(use)
    return groups.values()


def _contiguous_runs(group: list[MemoryUse]) -> Iterable[tuple[int, int, list[MemoryUse]]]:
    """The start, the bytes and the members of each gapless stretch that one thread touches."""
    start = end = 0
    members: list[MemoryUse] = []
    for use in sorted(group, key=lambda use: use.address.offset):
        if members and use.address.offset > end:
            yield start, end - start, members
            members = []
        if not members:
            start = end = use.address.offset
        members.append(use)
        end = max(end, use.address.offset + use.op.bits // 8)
    yield start, end - start, members


class NarrowRun(NamedTuple):
    """One thread's adjacent accesses, with their bytes in all, each, and in the widest that would serve."""

    members: list[MemoryUse]
    size: int
    width: int
    possible: int


def _spacing(use: MemoryUse) -> tuple[int, set[int]]:
    """The lowest lane's offset, and the steps between lanes. A gather also steps from one row to the next."""
    starts = sorted(use.starts or set(use.address.lanes or (0,)))
    rows = {abs(factor) for symbol, factor in use.address.terms if symbol.spread}
    return starts[0], rows | {following - start for start, following in pairwise(starts)}


def narrow_runs(code: Code, family: Family) -> Iterator[NarrowRun]:
    uses = [use for use in code.memory if use.op.family is family and use.op.space in GLOBAL_SPACES]
    widest: dict[str, int] = {}
    for use in {(use.address.terms, use.op.bits): use for use in uses}.values():
        for base in bases(use):
            widest[base] = max(widest.get(base, 0), use.op.bits // 8)
    for group in _neighbours(code, (use for use in uses if use.pattern in (*KNOWN_OFFSETS, Pattern.GATHER))):
        first, gaps = _spacing(group[0])
        for start, size, members in _contiguous_runs(group):
            width = max(use.op.bits for use in members) // 8
            if size <= width:
                continue
            possible = max(
                b for b in (1, 2, 4, 8, WIDEST_BYTES) if not any(n % b for n in (size, start + first, *gaps))
            )
            # With wider loads from the same array elsewhere, these are its tail or its unaligned fallback.
            is_tail = any(widest[base] > width for base in bases(members[0]))
            if possible > width > 0 and min(gaps) >= size and not is_tail:
                yield NarrowRun(members, size, width, possible)


def narrow_access(code: Code) -> Finding | None:
    if not (runs := list(narrow_runs(code, Family.LOAD))):
        return None
    members, size, width, possible = runs[0]
    return Finding(
        f"each thread reads {size} adjacent bytes in {8 * width}-bit loads, "
        f"where {8 * possible}-bit would serve",
        [use.position for run in runs for use in run.members],
        () if _is_masked(code, members[0]) else ("unmasked",),
        possible,
        factors={use.position: run.possible / run.width for run in runs for use in run.members},
    )


def _is_masked(code: Code, use: MemoryUse) -> bool:
    return bool(use.op.guard or code.lanes.entry_condition(code.flow.block_of[use.position]))


def uncoalesced(code: Code) -> Finding | None:
    uses = (
        use
        for use in code.memory
        if _is_counted(code, use) or (is_global(use) and use.pattern in KNOWN_OFFSETS)
    )
    wasteful: list[tuple[float, MemoryUse]] = []
    for group in _neighbours(code, uses):
        if not code.counts and all(map(_is_dense, group)):
            continue
        for _, size, members in _contiguous_runs(group):
            for use in members:
                # The rest of a sector that the same thread reads next comes from the cache.
                useful = max(1, size if use.op.bits >= 8 * WIDEST_BYTES else min(size, WIDEST_BYTES))
                waste = _first_warps_waste(use, useful)
                if _is_counted(code, use):
                    waste = _counted_waste(use, code.counts[use.position], useful, waste)
                if waste >= 2:
                    wasteful.append((waste, use))
    if halves := {use.position for _, use in wasteful if (use.op.bits, use.lane_stride) == (32, 8)}:
        # Compilers load just the low word of a 64-bit index that is used in 32 bits.
        indices = halves & all_address_arithmetic(code)
        wasteful = [(waste, use) for waste, use in wasteful if use.position not in indices]
    if not wasteful:
        return None
    wasteful.sort(key=lambda pair: -pair[0])
    waste, use = wasteful[0]
    is_strided = use.lane_stride and abs(use.lane_stride) > use.op.bits // 8
    how = f"{abs(use.lane_stride or 0)} bytes apart" if is_strided else "scattered"
    cost = f"a warp moves {waste:.3g} times the bytes that it uses"
    message = f"the lanes of a {use.op.bits}-bit {use.op.family} are {how}, so {cost}"
    causes = ("interleaved",) if is_strided and _is_interleaved(use) else ()
    factors = {use.position: waste for waste, use in wasteful}
    return Finding(message, list(factors), causes, severity=round(waste, 1), factors=factors)


def _is_dense(use: MemoryUse) -> bool:
    """Whether its lanes leave no gap between them, even without the thread's other accesses."""
    return use.lane_stride is not None and abs(use.lane_stride) <= min(use.op.bits // 8, WIDEST_BYTES)


def _is_counted(code: Code, use: MemoryUse) -> bool:
    """Whether counts decide this access. A shared atomic's wavefronts count contention for one word too."""
    return use.position in code.counts and not (
        use.op.family is Family.ATOMIC and use.op.space is Space.SHARED
    )


def _first_warps_waste(use: MemoryUse, useful: int) -> float:
    is_dense = use.lane_stride is not None and abs(use.lane_stride) <= useful
    if use.pattern not in KNOWN_OFFSETS or is_dense or len(use.starts) <= _FEW_LANES:
        return 1.0
    size = max(1, use.op.bits // 8)
    sectors, ideal = sectors_of(tuple(sorted(use.starts)), size)
    return sectors * size / (ideal * useful)


def _counted_waste(use: MemoryUse, counts: Counts, useful: int, in_first_warp: float) -> float:
    """The launch's sectors, over those that the `useful` bytes of each lane would fill."""
    sectors, ideal, size = counts.global_sectors, counts.ideal_global_sectors, max(1, use.op.bits // 8)
    if not ideal:
        return 1.0
    # If the launch is like its first warp, that warp also tells which lanes share an address.
    if use.pattern in KNOWN_OFFSETS and ratio(sectors, ideal) == ratio(*sectors_of(use.offsets, size)):
        return in_first_warp
    # A row that starts inside a sector costs one more, whatever its lanes do.
    is_only_misaligned = sectors <= ideal + counts.instructions
    least_lanes = max(sectors, ideal * SECTOR_BYTES // size if size >= BANK_BYTES else 0)
    if in_first_warp < 2 and (is_only_misaligned or least_lanes <= _FEW_LANES * counts.instructions):
        return 1.0
    return round(sectors * size / (ideal * useful), 1)


def _is_interleaved(use: MemoryUse) -> bool:
    """Whether lanes lie a few elements apart, as in an array of structures and unlike a tile's rows."""
    return 0 < abs(use.lane_stride or 0) <= _MOST_FIELDS * lane_bytes(use) and not is_matrix(use)


def bank_conflict(code: Code) -> Finding | None:
    shared = list(code.shared.values())
    found = [(degree, use) for use in shared if (degree := _degree(code, use)) >= 2]
    # Another rule names the cause of these, and no padding would mend them.
    explained = set(transposed_bytes(code)) if found else set()
    found = sorted((pair for pair in found if pair[1].position not in explained), key=lambda pair: -pair[0])
    if not found:
        return None
    degree, worst = found[0]
    # Padding must move a row by a whole bank, and leave it aligned for the widest access.
    copies = [use for use in code.memory if use.op.family is Family.ASYNC_COPY]
    padding = max(BANK_BYTES, *map(lane_bytes, shared + copies))
    is_as_in_first_warp = worst.pattern in KNOWN_OFFSETS and degree == conflict_degree(worst)
    if is_as_in_first_warp and _is_interleaved(worst):
        cause = "interleaved"
    elif any(code.ops[position].name == "UTMALDG" for position in code.positions(Family.ASYNC_COPY)):
        cause = "bulk"
    else:
        cause = "" if padding == lane_bytes(worst) == BANK_BYTES else "aligned"
    message = (
        f"{int(degree)} lanes or more of one access want different words of the same bank ({degree:g}-way)"
    )
    if not is_as_in_first_warp:
        message = f"lanes of one access want different words of the same bank ({degree:g}-way on average)"
    factors = {use.position: ways for ways, use in found}
    return Finding(message, list(factors), (cause,) if cause else (), padding, degree, factors)


def _degree(code: Code, use: MemoryUse) -> float:
    """The N of an N-way conflict: its mean over the launch if that was counted, or else the first warp's."""
    is_known = use.pattern in KNOWN_OFFSETS
    if not _is_counted(code, use):
        return conflict_degree(use) if is_known else 1
    counts = code.counts[use.position]
    degree = ratio(counts.shared_wavefronts, counts.ideal_shared_wavefronts or 1)
    return 1 if is_known and degree <= stray_degree(use) else degree
