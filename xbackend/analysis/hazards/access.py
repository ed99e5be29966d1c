"""Addresses that waste memory transactions."""

from collections.abc import Iterable
from functools import lru_cache

from xbackend.analysis.banks import Offsets, conflict_degree
from xbackend.analysis.code import Code
from xbackend.analysis.hazards.base import GLOBAL_SPACES, Finding, address_arithmetic
from xbackend.analysis.memory import MemoryUse
from xbackend.isa.instruction import Family, Space
from xbackend.model.shape import Pattern

_SECTOR_BYTES, _WIDEST_BYTES = 32, 16
_KNOWN = (Pattern.STRIDED, Pattern.IRREGULAR)


def _neighbours(code: Code, uses: Iterable[MemoryUse]) -> Iterable[list[MemoryUse]]:
    """Accesses of one kind, in one loop, whose addresses differ by constants alone."""
    groups: dict[object, list[MemoryUse]] = {}
    for use in uses:
        loop = code.flow.innermost_loop.get(code.flow.block_of[use.position])
        key = (use.op.family, use.address.terms, use.address.lanes, loop and loop.header)
        groups.setdefault(key, []).append(use)
    return groups.values()


def _runs(group: list[MemoryUse]) -> Iterable[tuple[int, int, list[MemoryUse]]]:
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


def _bases(use: MemoryUse) -> set[str]:
    return {symbol.origin for symbol, factor in use.address.terms if factor == 1}


def narrow_access(code: Code) -> Finding:
    loads = [use for use in code.memory if use.op.family is Family.LOAD and use.op.space in GLOBAL_SPACES]
    widest: dict[str, int] = {}
    for use in loads:
        for base in _bases(use):
            widest[base] = max(widest.get(base, 0), use.op.bits // 8)
    found: list[int] = []
    example = ""
    for group in _neighbours(code, (use for use in loads if use.pattern is Pattern.STRIDED)):
        stride = group[0].lane_stride or 0
        for start, size, members in _runs(group):
            width = max(use.op.bits for use in members) // 8
            possible = max(
                b for b in (1, 2, 4, 8, _WIDEST_BYTES) if b == 1 or not (size % b or start % b or stride % b)
            )
            # With wider loads from the same array elsewhere, these are its tail or its unaligned fallback.
            is_tail = any(widest[base] > width for base in _bases(members[0]))
            if possible > width > 0 and abs(stride) >= size and not is_tail:
                found += [use.position for use in members]
                example = (
                    example
                    or f"{size} adjacent bytes in {8 * width}-bit loads, where {8 * possible}-bit would serve"
                )
    return (f"each thread reads {example}", found) if found else None


def _is_global(use: MemoryUse) -> bool:
    """A generic address that starts at a kernel's parameter is a global one."""
    from_parameter = any(base.startswith("c[0x0]") for base in _bases(use))
    return use.op.space is Space.GLOBAL or (use.op.space is Space.GENERIC and from_parameter)


def uncoalesced(code: Code) -> Finding:
    uses = (use for use in code.memory if _is_global(use) and use.pattern in _KNOWN)
    wasteful: list[tuple[float, MemoryUse]] = []
    for group in _neighbours(code, uses):
        for _, size, members in _runs(group):
            for use in members:
                # The rest of a sector that the same thread reads next comes from the cache.
                useful = size if use.op.bits >= 8 * _WIDEST_BYTES else min(size, _WIDEST_BYTES)
                is_dense = use.lane_stride is not None and abs(use.lane_stride) <= useful
                if not is_dense and (waste := _waste(use.offsets, max(useful, 1))) >= 2:
                    wasteful.append((waste, use))
    if halves := {use.position for _, use in wasteful if (use.op.bits, use.lane_stride) == (32, 8)}:
        # Compilers load just the low word of a 64-bit index that is used in 32 bits.
        indices = halves & address_arithmetic(code, [use.position for use in code.memory])
        wasteful = [(waste, use) for waste, use in wasteful if use.position not in indices]
    if not wasteful:
        return None
    wasteful.sort(key=lambda pair: -pair[0])
    waste, use = wasteful[0]
    how = f"{abs(use.lane_stride)} bytes apart" if use.lane_stride else "scattered"
    cost = f"a warp moves {waste:.3g} times the bytes that it uses"
    return f"the lanes of a {use.op.bits}-bit {use.op.family} are {how}, so {cost}", [
        use.position for _, use in wasteful
    ]


@lru_cache(maxsize=1 << 10)
def _waste(offsets: Offsets, size: int) -> float:
    """Sectors touched, over the sectors that the same lanes would touch side by side."""
    starts = {offset for offset in offsets if offset is not None}
    lowest, size = min(starts), min(size, 4096)
    sectors = {
        sector
        for start in starts
        for sector in range(
            (start - lowest) // _SECTOR_BYTES, (start - lowest + size - 1) // _SECTOR_BYTES + 1
        )
    }
    # Fewer lanes than this are a few scalars, such as one result for each row.
    return len(sectors) / -(-len(starts) * size // _SECTOR_BYTES) if len(starts) > 8 else 1.0


def bank_conflict(code: Code) -> Finding:
    degrees = {
        use.position: conflict_degree(use)
        for use in code.memory
        if use.op.space is Space.SHARED and use.pattern in _KNOWN
    }
    found = sorted(
        (position for position, degree in degrees.items() if degree > 1), key=lambda p: -degrees[p]
    )
    if not found:
        return None
    return f"{degrees[found[0]]} lanes or more of one access want different words of the same bank", found
