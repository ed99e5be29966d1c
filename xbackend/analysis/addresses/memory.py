"""Each memory instruction's addresses across a warp."""

from dataclasses import dataclass
from functools import lru_cache

from xbackend.analysis.addresses.lanes import Lanes
from xbackend.analysis.addresses.values import Spread, Value
from xbackend.analysis.flow.cfg import ControlFlow
from xbackend.analysis.flow.definitions import Definitions
from xbackend.isa.formulas import WARP, signed
from xbackend.isa.instruction import Operation, Space
from xbackend.isa.semantics import address_of
from xbackend.model.code.shape import Pattern

# The patterns in which the lanes' offsets are known and differ.
KNOWN_OFFSETS = (Pattern.STRIDED, Pattern.IRREGULAR)
ADDRESSED_SPACES = (Space.GLOBAL, Space.SHARED, Space.GENERIC)


@dataclass(slots=True)
class MemoryUse:
    position: int
    op: Operation
    address: Value
    pattern: Pattern
    lane_stride: int | None
    # Bytes from lane 0's address to each lane's; None for a lane that is not known to take part.
    offsets: tuple[int | None, ...]
    # None if every lane's address is known. Otherwise the launch constants that it depends on, if any.
    needs: tuple[str, ...] | None = None

    @property
    def starts(self) -> set[int]:
        """The distinct offsets of the lanes that take part."""
        return {offset for offset in self.offsets if offset is not None}


def memory_uses(
    definitions: Definitions, flow: ControlFlow, lanes: Lanes, width: int, only: frozenset[int]
) -> list[MemoryUse]:
    """The global, shared and generic accesses, as the first `width` lanes make them.

    If `only` is not empty, just the accesses at those positions.
    """
    ops = definitions.ops
    positions = [
        each for each in flow.positions(flow.order) if ops[each].space and ops[each].space in ADDRESSED_SPACES
    ]
    uses = [memory_use(each, ops[each], lanes, width) for each in positions if not only or each in only]
    return list(filter(None, uses))


def memory_use(position: int, op: Operation, lanes: Lanes, width: int = WARP) -> MemoryUse | None:
    if op.never_runs or (formula := address_of(op)) is None:
        return None
    address = lanes.evaluate(formula, position)
    if address.spread:
        if address.spread is Spread.LOADED:
            return MemoryUse(position, op, address, Pattern.GATHER, None, ())
        needs = tuple([name for symbol, _ in address.terms if symbol.spread for name in symbol.needs])
        return MemoryUse(position, op, address, Pattern.UNKNOWN, None, (), needs)
    if address.lanes is None:
        return MemoryUse(position, op, address, Pattern.BROADCAST, 0, ())
    return _laid_out(position, op, address, lanes, width)


def in_whole_warp(use: MemoryUse, lanes: Lanes) -> MemoryUse:
    """The same access with all the warp's lanes, where `use` may have only the first few."""
    is_laid_out = use.address.lanes is not None and not use.address.spread
    return _laid_out(use.position, use.op, use.address, lanes, WARP) if is_laid_out else use


def _laid_out(position: int, op: Operation, address: Value, lanes: Lanes, width: int) -> MemoryUse:
    active = lanes.active_lanes(position) & (1 << width) - 1
    return MemoryUse(position, op, address, *_layout(address.lanes, active))


@lru_cache(maxsize=1 << 10)
def _layout(lanes: tuple[int, ...], active: int) -> tuple[Pattern, int | None, tuple[int | None, ...]]:
    taking_part = {lane: signed(offset) for lane, offset in enumerate(lanes) if active >> lane & 1}
    offsets = tuple(map(taking_part.get, range(WARP)))
    if not taking_part:
        return Pattern.UNKNOWN, None, ()
    if len(set(taking_part.values())) == 1:
        return Pattern.BROADCAST, 0, offsets
    (first, start), (second, following), *_ = taking_part.items()
    stride = (following - start) // (second - first)
    if all(offset == start + stride * (lane - first) for lane, offset in taking_part.items()):
        return Pattern.STRIDED, stride, offsets
    return Pattern.IRREGULAR, None, offsets
