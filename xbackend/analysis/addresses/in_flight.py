"""How many global loads a thread has in flight at once, which is what hides their latency."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from xbackend.analysis.code import Code
from xbackend.analysis.hazards.base import bases, is_global
from xbackend.isa.constant_bank import is_parameter
from xbackend.isa.instruction import Family


class InFlight(NamedTuple):
    loads: int
    bytes: int
    in_loop: bool
    # Whether other loads, of this trip or the next, wait behind these.
    has_more: bool = True


def in_flight(code: Code) -> list[InFlight]:
    """The peak loads in flight for each set of arrays that a loop reads, then for the code outside loops."""
    flow = code.flow
    loads = {use.position: use for use in code.memory if use.op.family is Family.LOAD and is_global(use)}
    # An unrolled loop and its remainders read the same arrays.
    by_arrays: dict[tuple[str, ...], InFlight] = {}
    for loop in flow.loops:
        body = flow.positions(block for block in loop.blocks if block in loop.own_blocks)
        if own := [loads[position] for position in body if position in loads]:
            arrays = tuple(sorted({b for use in own for b in bases(use) if is_parameter(code.function, b)}))
            most = InFlight(*_peak_in_flight(code, body, loads.keys()), in_loop=True)
            by_arrays[arrays] = max(most, by_arrays.get(arrays, most))
    found = [by_arrays[arrays] for arrays in sorted(by_arrays)]
    rest = flow.positions(block for block in flow.order if block not in flow.innermost_loop)
    if total := len(loads.keys() & rest):
        count, size = _peak_in_flight(code, rest, loads.keys())
        found.append(InFlight(count, size, False, total > count))
    return found


def _peak_in_flight(code: Code, positions: Sequence[int], loads: Iterable[int]) -> tuple[int, int]:
    """The most loads that are in flight at once, and their bytes.

    A load counts until its result, or a later load's, is first used. PTX is not scheduled yet, so there all
    count.
    """
    wanted, most = set(loads), (0, 0)
    pending: list[int] = []
    loader: dict[str, int] = {}
    for position in positions:
        op = code.ops[position]
        awaited = [loader.pop(use) for use in op.uses if use in loader]
        if not code.is_ptx and (done := [pending.index(each) for each in awaited if each in pending]):
            del pending[: max(done) + 1]
        for register in op.defs:
            loader.pop(register, None)
        if position in wanted:
            pending.append(position)
            loader |= dict.fromkeys(op.defs, position)
            most = max(most, (len(pending), sum(code.ops[each].bits for each in pending) // 8))
    return most
