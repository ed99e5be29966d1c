"""Rules about a warp's lanes, for a kernel whose block has an unknown shape."""

from collections.abc import Callable

from xbackend.analysis.code import Code
from xbackend.analysis.hazards.base import Finding

_WIDTHS = (32, 16, 8, 4)
_USUAL_WIDTH = 16

Rule = Callable[[Code], Finding | None]


def in_any_block(rule: Rule, narrowest: int = 8) -> Rule:
    """The rule, held to what it finds at each of the usual widths. The rest is left undecided."""

    def find(code: Code) -> Finding | None:
        if not code.lacks_block:
            return rule(code)
        widest = rule(code.at_width(_WIDTHS[0]))
        if widest is None:
            return None
        findings = {width: rule(code.at_width(width)) for width in _WIDTHS[1:] if width >= narrowest}
        standing = set(widest.positions) - _adjacent(code.at_width(_WIDTHS[-1]))
        for width, found in findings.items():
            # Rows that lie an unknown stride apart refute nothing.
            unknown = [use.position for use in code.at_width(width).memory if use.needs is not None]
            standing &= {*(found.positions if found else ()), *unknown}
        for width, found in ((_USUAL_WIDTH, findings[_USUAL_WIDTH]), (_WIDTHS[0], widest)):
            # The message is about the first position.
            if found and found.positions[0] in standing:
                is_same = all(each and each.message == widest.message for each in findings.values())
                where = "" if is_same else f", if the block is {width} threads wide"
                positions = [position for position in found.positions if position in standing]
                return found._replace(message=found.message + where, positions=positions)
        positions = [position for position in widest.positions if position in standing]
        message = f"{widest.message}, at worst, if the block is {_WIDTHS[0]} threads wide"
        return widest._replace(message=message, positions=positions) if positions else None

    return find


def _adjacent(code: Code) -> set[int]:
    """The accesses that cover one gapless stretch in this block, which may well be the one that was meant."""
    return {
        use.position
        for use in code.memory
        if len(starts := {offset for offset in use.offsets if offset is not None}) == len(use.offsets) > 0
        and max(starts) - min(starts) == (len(starts) - 1) * use.op.bits // 8
    }
