"""Run a rule about a warp's lanes on a kernel whose block shape is unknown."""

from collections.abc import Callable

from xbackend.analysis.addresses.memory import memory_use
from xbackend.analysis.code import Code
from xbackend.analysis.hazards.base import Finding

_WIDTHS = (32, 16, 8, 4)
_USUAL_WIDTH = 16

Rule = Callable[[Code], Finding | None]


def in_any_block(rule: Rule, narrowest: int = 8) -> Rule:
    """Wrap a rule so that, without a block shape, it reports only what holds at every usual block width."""

    def find(code: Code) -> Finding | None:
        if not code.lacks_block:
            return rule(code)
        widest = rule(code.widest)
        if widest is None:
            return None
        focus = _with_neighbours(code.widest, widest.positions)
        blocks = {width: code.at_width(width, focus) for width in _WIDTHS[1:]}
        findings = {width: rule(each) for width, each in blocks.items() if width >= narrowest}
        standing = {each for each in widest.positions if not _is_adjacent(blocks[_WIDTHS[-1]], each)}
        for width, found in findings.items():
            # Rows that lie an unknown stride apart refute nothing.
            unknown = [use.position for use in blocks[width].memory if use.needs is not None]
            standing &= {*(found.positions if found else ()), *unknown}
        for width, found in ((_USUAL_WIDTH, findings[_USUAL_WIDTH]), (_WIDTHS[0], widest)):
            # The message is about the first position.
            if found and found.positions[0] in standing:
                is_same = all(each and each.message == widest.message for each in findings.values())
                where = "" if is_same else f", if the block is {width} threads wide"
                positions = [position for position in found.positions if position in standing]
                return widest._replace(
                    message=found.message + where, positions=positions, severity=found.severity
                )
        positions = [position for position in widest.positions if position in standing]
        message = f"{widest.message}, at worst, if the block is {_WIDTHS[0]} threads wide"
        return widest._replace(message=message, positions=positions) if positions else None

    return find


def _with_neighbours(code: Code, positions: list[int]) -> frozenset[int]:
    """These accesses and those a constant away from them, which a rule may take together."""
    places = {use.position: (use.address.terms, use.address.lanes) for use in code.memory}
    wanted = {places.get(position) for position in positions}
    return frozenset(position for position, place in places.items() if place in wanted)


def _is_adjacent(code: Code, position: int) -> bool:
    """Whether the access covers one gapless stretch in this block, which may well be the one meant."""
    use = memory_use(position, code.ops[position], code.lanes)
    if use is None or not use.offsets:
        return False
    starts = use.starts
    return (
        len(starts) == len(use.offsets) and max(starts) - min(starts) == (len(starts) - 1) * use.op.bits // 8
    )
