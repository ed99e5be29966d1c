"""Accesses that take a slow way to their memory space."""

from xbackend.analysis.addresses.memory import MemoryUse, memory_use
from xbackend.analysis.code import Code
from xbackend.analysis.hazards.base import Finding, address_makers, finding, outside_slow_paths
from xbackend.isa.formulas import WARP
from xbackend.isa.instruction import Family, Operation, Space
from xbackend.isa.semantics import address_registers
from xbackend.model.arch import arch_number
from xbackend.model.code.shape import Pattern

# Where shared memory starts in the generic space: from sm_90 on, and before it.
_SHARED_WINDOW = ("SR_SWINHI", "SR_SWINLO")
_OLDER_SHARED_WINDOW = ("c[0x0][0x18]", "c[0x0][0x1c]")
_POINTER_FAMILIES = (Family.INTEGER, Family.MOVE, Family.CONVERT)
# Another block's shared memory has only generic addresses. Code that asks for a pointer's space takes any.
_NEEDS_GENERIC = frozenset(("UCGABAR_ARV", "UCGABAR_WAIT", "QSPC", "mapa", "isspacep"))
# The compiler's own constants and jump tables, and the addresses of variables.
_OWN_BANKS = ("c[0x2]", "c[0x4]")
# What a shuffle or a vote gives may be one value for the warp, whatever went in.
_DATA_SOURCES = (Family.LOAD, Family.ATOMIC, Family.WARP)
_PER_LANE = (Pattern.STRIDED, Pattern.IRREGULAR, Pattern.GATHER)


def generic_access(code: Code) -> Finding | None:
    ops = code.ops
    accesses = [p for p in code.positions(Family.LOAD, Family.STORE) if ops[p].space is Space.GENERIC]
    if not accesses or not _NEEDS_GENERIC.isdisjoint([op.opcode for op in ops]):
        return None
    is_older = arch_number(code.function.arch) < 100
    window = {*_SHARED_WINDOW, *(_OLDER_SHARED_WINDOW if is_older else ())}
    if not any(_starts_shared_pointer(op, window) for op in ops):
        return None
    words = {position: _address_words(ops[position], code.is_ptx) for position in accesses}
    starts = {each for position in accesses for each in code.definitions.producers(position, words[position])}
    makers = code.definitions.slice(starts, lambda op: op.family in _POINTER_FAMILIES)
    shared = _shared_pointers(code, makers, window)
    found = [p for p in accesses if any(_written_only_by(code, shared, word, p) for word in words[p])]
    message = "shared memory is reached through a generic pointer, which is slower than LDS and STS"
    return finding(message, found)


def _address_words(op: Operation, is_ptx: bool) -> list[str]:
    low = address_registers(op)
    return (
        low
        if is_ptx
        else [*low, *(f"{each.rstrip('0123456789')}{int(each.lstrip('UR')) + 1}" for each in low)]
    )


def _written_only_by(code: Code, makers: set[int], register: str, position: int) -> bool:
    writers = code.definitions.reaching(register, position)
    return bool(writers) and makers.issuperset(writers)


def _starts_shared_pointer(op: Operation, window: set[str]) -> bool:
    return not window.isdisjoint(op.operands) or op.mnemonic.startswith("cvta.shared")


def _shared_pointers(code: Code, candidates: set[int], window: set[str]) -> set[int]:
    """Those of these instructions whose result points into shared memory on every path."""
    roots = {position for position in candidates if _starts_shared_pointer(code.ops[position], window)}
    # A selection gives one only if both of its arms are.
    selections = {position for position in candidates if code.ops[position].name in ("SEL", "selp")}

    def is_kept(position: int) -> bool:
        op = code.ops[position]
        if position in selections:
            arms = (source in window or any(
                use.partition("#")[0] == source and _written_only_by(code, shared, use, position)
                for use in op.uses
            ) for source in op.sources[:2])  # fmt: skip
            return all(arms)
        values = (use for use in op.uses if not use.startswith(("P", "UP")))
        return position in roots or (
            op.family in _POINTER_FAMILIES
            and any(_written_only_by(code, shared, use, position) for use in values)
        )

    shared = set(candidates) if roots else set()
    size = -1
    while size != len(shared):
        size = len(shared)
        for position in sorted(shared):
            if not is_kept(position):
                shared.remove(position)
    return shared


def divergent_constant(code: Code) -> Finding | None:
    reads = [
        position
        for position in code.positions(Family.LOAD)
        if (op := code.ops[position]).space is Space.CONSTANT and op.uses and not op.uniform
        if not op.sources[0].startswith(_OWN_BANKS)
    ]
    stores = (p for p in code.positions(Family.STORE) if reads and code.ops[p].space is Space.SHARED)
    stored = {each for store in stores for each in code.definitions.producers(store)}
    reads = [position for position in reads if not (position in stored and _is_only_staged(code, position))]
    uses = (memory_use(p, code.ops[p], code.lanes) for p in outside_slow_paths(code, reads))
    known, loaded = {}, []
    per_lane = {use.position for use in code.memory if use.pattern in _PER_LANE} if reads else set()
    for use in filter(None, uses):
        if (count := len(use.starts)) > 1:
            known[use.position] = count
        elif use.address.spread and _is_indexed_by(code, use, per_lane):
            loaded.append(use.position)
    if not (known or loaded):
        return None
    most = max(known.values(), default=0)
    where = "an index that each lane loaded" if loaded else f"{most} addresses in one warp"
    message = f"constant memory is read at {where}, and it serves one address at a time"
    factors = dict.fromkeys(loaded, WARP) | dict(sorted(known.items(), key=lambda pair: -pair[1]))
    return Finding(message, list(factors), severity=max(factors.values()), factors=factors)


def _is_only_staged(code: Code, position: int) -> bool:
    """Whether the value only goes to shared memory, as in the copy that the remedy asks for."""
    readers = [code.ops[each] for each in code.definitions.readers(position)]
    return bool(readers) and all(op.family is Family.STORE and op.space is Space.SHARED for op in readers)


def _is_indexed_by(code: Code, use: MemoryUse, loads: set[int]) -> bool:
    """Whether the address depends on one of these loads.

    Any arithmetic may lie between, since an index is often a float that was scaled and rounded.
    """
    makers = code.definitions.slice(
        address_makers(code, use.position), lambda op: op.family not in _DATA_SOURCES
    )
    return not makers.isdisjoint(loads)
