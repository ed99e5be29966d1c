"""Narrow accesses that an unaligned argument is known to have caused."""

from collections import defaultdict

from xbackend.analysis.code import Code
from xbackend.analysis.hazards.base import Finding, address_arithmetic
from xbackend.isa.instruction import GLOBAL_SPACES, Family
from xbackend.model.code.alignment import LostVectors, UnalignedArgument
from xbackend.model.code.shape import Pattern

UNALIGNED = "unaligned-argument"
_LACKS = {"": "divisible by 16", "pointer": "known to be aligned to 16 bytes", "unspecialised": "specialised"}


def unaligned_argument(code: Code, lost: LostVectors) -> Finding | None:
    widths = {(each.line, each.is_store): each.bits for each in lost.accesses}
    factors = {}
    # A scalar or a gather of single elements may share its line with a block's load.
    for use in code.memory:
        if use.pattern is Pattern.BROADCAST or (use.pattern is Pattern.GATHER and not use.address.lanes):
            continue
        position, op = use.position, use.op
        source = code.function.instructions[position].source
        wanted = widths.get((int((source or ":0").rpartition(":")[2]), op.family is Family.STORE), 0)
        if op.family is not Family.ATOMIC and op.space in GLOBAL_SPACES and wanted > op.bits > 0:
            factors[position] = wanted / op.bits
    # So may the load of a row's index.
    rows = [use.position for use in code.memory if use.pattern is Pattern.GATHER and use.position in factors]
    lines = {each.source for each in code.at(rows)}
    for position in address_arithmetic(code, rows):
        if code.function.instructions[position].source in lines:
            factors.pop(position, None)
    if not factors:
        return None
    effects = []
    for family in (Family.LOAD, Family.STORE):
        if own := [factor for position, factor in factors.items() if code.ops[position].family is family]:
            wide = max(1, round(sum(1 / each for each in own)))
            effects.append(f"{wide} vector {family}{'s' if wide > 1 else ''} into {len(own)}")
    named = defaultdict(list)
    for each in lost.arguments:
        named[_cause(each)].append(each.name if each.value is None else f"{each.name} = {each.value:,}")
    reasons = (
        f"{' and '.join(names)} {'are' if len(names) > 1 else 'is'} not {_LACKS[cause]}"
        for cause, names in named.items()
    )
    message = f"{', and '.join(reasons)}, which turns {', and '.join(effects)}"
    return Finding(message, list(factors), tuple(named), severity=max(factors.values()), factors=factors)


def _cause(argument: UnalignedArgument) -> str:
    return "pointer" if argument.value is None else "" if argument.value % 16 else "unspecialised"
