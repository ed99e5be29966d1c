"""Work that a pair of clock reads times by mistake."""

from xbackend.analysis.code import Code
from xbackend.analysis.hazards.base import Finding, finding
from xbackend.isa.instruction import GLOBAL_SPACES, Family
from xbackend.isa.sass.control import decode_control


def load_in_timed_region(code: Code) -> Finding | None:
    clocks = code.positions(Family.CLOCK)
    # ptxas is still free to move loads and clock reads, so the PTX does not tell.
    if len(clocks) < 2 or code.is_ptx:
        return None
    first, last = clocks[0], clocks[-1]
    leading = set(code.flow.dominators(code.flow.block_of[first]))
    found: list[int] = []
    for load in code.positions(Family.LOAD):
        if load < first and code.ops[load].space in GLOBAL_SPACES and code.flow.block_of[load] in leading:
            waiter = _first_waiter(code, load, last)
            if waiter is not None and waiter > first:
                found += [load, first, waiter]
    return finding("a load is still in flight at the first clock read, so its latency is timed too", found)


def _first_waiter(code: Code, load: int, stop: int) -> int | None:
    """The first instruction that waits for the load, on its scoreboard or by using its result."""
    instructions = code.function.instructions
    bits = instructions[load].control
    barrier = None if bits is None else decode_control(bits).write_barrier
    results = set(code.ops[load].defs)
    for position in range(load + 1, stop + 1):
        own = instructions[position].control
        if barrier is not None and own is not None and barrier in decode_control(own).waits:
            return position
        if not results.isdisjoint(code.ops[position].uses):
            return position
    return None
