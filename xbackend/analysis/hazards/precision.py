"""Arithmetic in a wider type than the data."""

import re

from xbackend.analysis.code import Code
from xbackend.analysis.hazards.base import Finding, address_arithmetic
from xbackend.isa.constant_bank import is_parameter
from xbackend.isa.instruction import Family, Operation, Space, Transfer
from xbackend.isa.semantics import float_conversion
from xbackend.model.words import count

_LEAST_TERMS = 3
# Constant bank 4 holds the addresses of a module's own variables, such as a math library's tables.
_MODULE_VARIABLES = ("c[0x4]", "__cudart")
# A number other than zero, or one in the compiler's own bank.
_CONSTANT = re.compile(r"(?!0+$|0[xd]0+$)\d[\w.+-]*|c\[0x2\].*")


def fp64(code: Code) -> Finding | None:
    if not code.positions(Family.FP64):
        return None
    ops = code.ops
    conversions = {p: bits for p in code.positions(Family.CONVERT) if (bits := float_conversion(ops[p]))}
    narrowings = [position for position, (result, source) in conversions.items() if result < source == 64]
    widenings = {position for position, (result, source) in conversions.items() if source < result == 64}
    if not narrowings or not widenings:
        return None
    behind = code.definitions.slice(narrowings, _may_carry_a_double)
    if staging := _stores_behind(code, behind):
        behind |= code.definitions.slice(staging, _may_carry_a_double)
    doubles = sorted(p for p in behind if ops[p].family is Family.FP64 or _calls_fp64(code, p))
    widened = sorted(behind & widenings)
    if not doubles or not widened or _reads_doubles(code, doubles + narrowings, staging):
        return None
    message = (
        f"narrower data is widened, goes through {count(len(doubles), 'FP64 instruction')}, "
        "and is narrowed again"
    )
    return Finding(message, [widened[0], *doubles[:4], narrowings[-1], *doubles], _causes(code, doubles))


def _stores_behind(code: Code, positions: set[int]) -> list[int]:
    """The stores that may feed the shared loads among these, as in a block's sum. None if copies may too."""
    ops = code.ops
    if code.positions(Family.ASYNC_COPY) or not any(ops[each].space is Space.SHARED for each in positions):
        return []
    return [each for each in code.positions(Family.STORE) if ops[each].space is Space.SHARED]


def _causes(code: Code, doubles: list[int]) -> tuple[str, ...]:
    """What brought the doubles in: constants, a parameter, or the type of a variable."""
    ops = code.ops
    inputs = code.definitions.behind(doubles, lambda op: op.name == "MOV")
    copies = [each for each in inputs if ops[each].name == "MOV" or ops[each].space is Space.CONSTANT]
    operands = {source.strip("-|") for position in (*doubles, *copies) for source in ops[position].sources}
    has_parameter = any(is_parameter(code.function, operand) for operand in operands)
    has_constant = any(ops[each].transfer is Transfer.CALL for each in doubles) or any(
        map(_CONSTANT.fullmatch, operands)
    )
    has_accumulator = any(
        all(region.graph.ops[member].family is not Family.CONVERT for member in chain.members)
        and any(region.graph.positions[link] in doubles for link in chain.links)
        for region in code.loops
        for chain in region.chains
    )
    # An unrolled sum leaves a run of additions with no constant in them.
    sums = [ops[each] for each in doubles if ops[each].name == "DADD"]
    has_accumulator |= sum(not any(map(_CONSTANT.fullmatch, op.sources)) for op in sums) >= _LEAST_TERMS
    causes = {
        "accumulator": has_accumulator or not (has_parameter or has_constant),
        "parameter": has_parameter,
        # A double variable widens even a float constant.
        "constant": has_constant and not has_accumulator,
    }
    return tuple(cause for cause, holds in causes.items() if holds)


def _may_carry_a_double(op: Operation) -> bool:
    if op.family is Family.CONVERT:
        return (float_conversion(op) or (0, 0))[1] == 64
    return op.family not in (Family.LOAD, Family.ATOMIC)


def _calls_fp64(code: Code, position: int) -> bool:
    if code.ops[position].transfer is not Transfer.CALL:
        return False
    called = code.flow.called_blocks.get(code.flow.block_of[position], ())
    return any(code.ops[each].family is Family.FP64 for each in code.flow.positions(called))


def _reads_doubles(code: Code, consumers: list[int], staging: list[int]) -> bool:
    """Whether one of these takes a double straight from an array, or through these shared stores."""
    direct = code.definitions.behind([*consumers, *staging], lambda op: op.name == "MOV")
    return any(
        use.position in direct
        and use.op.bits >= 64
        and not (staging and use.op.space is Space.SHARED)
        and not _is_in_a_table(code, use.position)
        for use in code.memory
    )


def _is_in_a_table(code: Code, access: int) -> bool:
    """Whether its address is made from that of one of the module's own variables."""
    makers = address_arithmetic(code, [access])
    return any(mark in code.ops[each].text for each in makers for mark in _MODULE_VARIABLES)
