"""Each memory instruction's addresses across a warp."""

from functools import lru_cache
from typing import NamedTuple

from xbackend.analysis.cfg import ControlFlow
from xbackend.analysis.definitions import Definitions
from xbackend.analysis.lanes import ALL_LANES, Lanes, Spread, Value
from xbackend.isa.formulas import WARP, signed
from xbackend.isa.instruction import Operation, Space
from xbackend.isa.semantics import address_of
from xbackend.model.shape import Pattern

_ADDRESSED_SPACES = (Space.GLOBAL, Space.SHARED, Space.GENERIC)
_HALF_WARP = (1 << WARP // 2) - 1
_SECOND_DIMENSION = ("SR_TID.Y", "%tid.y")


class MemoryUse(NamedTuple):
    position: int
    op: Operation
    address: Value
    pattern: Pattern
    lane_stride: int | None
    # Bytes from lane 0's address to each lane's; None for a lane that is not known to take part.
    offsets: tuple[int | None, ...]


def memory_uses(
    definitions: Definitions, flow: ControlFlow, lanes: Lanes, specials: set[str]
) -> list[MemoryUse]:
    """`specials` are the special registers that the function reads."""
    # A block with a second dimension is often only 16 threads wide, and its shape is not in the code.
    trusted = ALL_LANES if specials.isdisjoint(_SECOND_DIMENSION) else _HALF_WARP
    uses = []
    for block in flow.order:
        for position in flow.blocks[block]:
            op = definitions.ops[position]
            if op.space not in _ADDRESSED_SPACES or op.never_runs or (formula := address_of(op)) is None:
                continue
            address = lanes.evaluate(formula, position)
            if address.spread:
                pattern = Pattern.GATHER if address.spread is Spread.LOADED else Pattern.UNKNOWN
                uses.append(MemoryUse(position, op, address, pattern, None, ()))
            elif address.lanes is None:
                uses.append(MemoryUse(position, op, address, Pattern.BROADCAST, 0, ()))
            else:
                layout = _layout(address.lanes, lanes.active_lanes(position) & trusted)
                uses.append(MemoryUse(position, op, address, *layout))
    return uses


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
