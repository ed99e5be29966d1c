"""A guess at what each hazard costs when no launch is known: its instructions, weighed by loop depth.

Costs are in issue slots of one scheduler, and only their rough sizes matter.
"""

import math
from collections.abc import Iterable, Mapping

from xbackend.analysis.code import Code
from xbackend.analysis.hazards.base import Finding
from xbackend.analysis.hazards.needless import NEEDLESS, doubles
from xbackend.isa.formulas import WARP
from xbackend.isa.instruction import GLOBAL_SPACES, Family, Operation, Space

_TRIPS = 16
# The units, which work side by side.
_UNITS = 5
_ISSUE, _BANKS, _MEMORY, _SLOW_PIPES, _TENSOR = range(_UNITS)
# For a word in each lane: a pass through the banks, and its way from L2 or DRAM.
_PASS, _TRANSFER = 4, 24
_BY_FAMILY = {
    Family.FP64: (_SLOW_PIPES, 4),
    Family.SPECIAL: (_SLOW_PIPES, 8),
    Family.CONVERT: (_SLOW_PIPES, 4),
    Family.TENSOR: (_TENSOR, 16),
    Family.WARP: (_BANKS, _PASS),
    Family.FENCE: (_MEMORY, 4 * _TRANSFER),
}
# A warpgroup's product is as large as this many of a warp's.
_GROUP_PRODUCT = 8
# The units at which a rule's accesses cost too much, and how many times, unless the finding measures that.
_INFLATED = {
    "narrow-access": ([_BANKS], 1),
    "unaligned-argument": ([_ISSUE, _BANKS], 2),
    "uncoalesced": ([_BANKS, _MEMORY], 1),
    "bank-conflict": ([_BANKS], 1),
    "divergent-constant": ([_BANKS], 1),
    "global-atomic": ([_MEMORY], WARP),
    "contended-atomic": ([_MEMORY], WARP),
    "generic-access": ([_BANKS], 1.5),
    "operand-layout": ([_BANKS], 4),
    "serialized-wgmma": ([_TENSOR], 1.5),
    "fenced-atomic": ([_MEMORY], 2),
    "fp64": ([_SLOW_PIPES], 1),
}


def weights(code: Code, found: Mapping[str, Finding]) -> dict[str, float]:
    """For each rule that costs time, the share of the kernel's weight that its remedy would take away."""
    costly = {rule: each for rule, each in found.items() if rule in NEEDLESS or rule in _INFLATED}
    if not costly:
        return {}
    ideal = _costs(code)
    for position in found["generic-access"].positions if "generic-access" in found else ():
        ideal[position] = [0 if unit == _MEMORY else cost for unit, cost in enumerate(ideal[position])]
    added = {rule: _added(ideal, rule, each) for rule, each in costly.items()}
    whole = _summed([*ideal, *added.values()])
    shares = {}
    for rule, each in costly.items():
        needless = NEEDLESS[rule](code, each) if rule in NEEDLESS else ()
        saved = _summed([added[rule], *(ideal[position] for position in needless)])
        if rule == "fp64":
            saved[_SLOW_PIPES] += sum(ideal[position][_SLOW_PIPES] for position in doubles(code, each))
        # The units overlap, so the busiest counts for most.
        shares[rule] = round(1 - math.dist(whole, saved) / (math.hypot(*whole) or 1), 4)
    return shares


def _summed(rows: Iterable[list[float]]) -> list[float]:
    return [sum(column) for column in zip(*rows, strict=True)]


def _added(ideal: list[list[float]], rule: str, found: Finding) -> list[float]:
    added = [0.0] * _UNITS
    units, usual = _INFLATED.get(rule, ([], 1))
    for position in set(found.positions):
        for unit in units:
            added[unit] += ideal[position][unit] * (found.factors.get(position, usual) - 1)
    return added


def _costs(code: Code) -> list[list[float]]:
    """A row for each instruction. Slow paths and routines count as if they seldom ran."""
    flow, ops = code.flow, code.ops
    costs = [[0.0] * _UNITS] * len(ops)
    seldom = code.slow_blocks | flow.subroutine_blocks
    # Instructions that cost the same share their row.
    rows: dict[object, list[float]] = {}
    for block in flow.order:
        loop = flow.innermost_loop.get(block)
        times = 1 / _TRIPS if block in seldom else float(_TRIPS) ** (loop.nesting if loop else 0)
        for position in flow.blocks[block]:
            op = ops[position]
            if (row := rows.get(kind := (op.mnemonic, op.family, op.bits, not op.uses, times))) is None:
                own = {_ISSUE: 1, **dict(_uses(op))}
                row = rows[kind] = [own.get(unit, 0.0) * times for unit in range(_UNITS)]
            costs[position] = row
    return costs


def _uses(op: Operation) -> list[tuple[int, float]]:
    if op.family is Family.TENSOR and ("GMMA" in op.opcode or op.opcode.startswith(("wgmma", "UTC"))):
        return [(_TENSOR, _GROUP_PRODUCT * _BY_FAMILY[op.family][1])]
    if op.family not in (Family.LOAD, Family.STORE, Family.ATOMIC, Family.ASYNC_COPY):
        return [_BY_FAMILY[op.family]] if op.family in _BY_FAMILY else []
    words = op.bits / 32
    passes = (_BANKS, _PASS * max(1, words))
    if op.space is Space.CONSTANT:
        return [passes] if op.uses and not op.uniform else []
    if op.space is Space.LOCAL:
        # Stores go on to L2, and loads mostly stay in L1.
        return [passes, (_MEMORY, _TRANSFER * words * (0.5 if op.family is Family.STORE else 0))]
    return [passes, (_MEMORY, _TRANSFER * words)] if op.space in GLOBAL_SPACES else [passes]
