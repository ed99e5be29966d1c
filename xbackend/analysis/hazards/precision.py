"""Arithmetic in a wider type than the data."""

from xbackend.analysis.code import Code
from xbackend.analysis.hazards.base import Finding
from xbackend.isa.instruction import Family, Operation, Space, Transfer
from xbackend.isa.semantics import float_conversion

_DATA_SPACES = (Space.GLOBAL, Space.GENERIC, Space.SHARED)
# Constant bank 4 holds the addresses of a module's own variables, such as a math library's tables.
_MODULE_VARIABLES = ("c[0x4]", "__cudart")


def fp64(code: Code) -> Finding:
    if not code.positions(Family.FP64):
        return None
    ops = code.ops
    conversions = {p: bits for p in code.positions(Family.CONVERT) if (bits := float_conversion(ops[p]))}
    narrowings = [position for position, (result, source) in conversions.items() if result < source == 64]
    widenings = {position for position, (result, source) in conversions.items() if source < result == 64}
    if not narrowings or not widenings:
        return None
    behind = code.definitions.slice(narrowings, _may_carry_a_double)
    doubles = sorted(p for p in behind if ops[p].family is Family.FP64 or _calls_fp64(code, p))
    widened = sorted(behind & widenings)
    if not doubles or not widened or _reads_doubles(code, doubles + narrowings):
        return None
    message = (
        f"narrower data is widened, goes through {len(doubles)} FP64 instruction(s), and is narrowed again"
    )
    return message, [widened[0], *doubles[:4], narrowings[-1], *doubles]


def _may_carry_a_double(op: Operation) -> bool:
    if op.family is Family.CONVERT:
        return (float_conversion(op) or (0, 0))[1] == 64
    return op.family not in (Family.LOAD, Family.ATOMIC)


def _calls_fp64(code: Code, position: int) -> bool:
    if code.ops[position].transfer is not Transfer.CALL:
        return False
    called = code.flow.called_blocks.get(code.flow.block_of[position], ())
    return any(code.ops[each].family is Family.FP64 for block in called for each in code.flow.blocks[block])


def _reads_doubles(code: Code, consumers: list[int]) -> bool:
    """Whether one of these takes a double straight from an array."""
    definitions = code.definitions
    producers = {producer for position in consumers for producer in definitions.producers(position)}
    direct = definitions.slice(producers, lambda op: op.name == "MOV")
    return any(
        use.position in direct
        and use.op.space in _DATA_SPACES
        and use.op.bits >= 64
        and not any(symbol.origin.startswith(_MODULE_VARIABLES) for symbol, _ in use.address.terms)
        for use in code.memory
    )
