"""The instructions that a hazard's remedy does away with. A finding cites only its best evidence."""

from collections.abc import Callable, Iterator

from xbackend.analysis.code import Code
from xbackend.analysis.hazards.base import Finding, address_makers, all_address_arithmetic
from xbackend.analysis.hazards.divisions import bypass_of, reciprocal_steps
from xbackend.analysis.hazards.local_memory import local_accesses
from xbackend.isa.instruction import Family, Operation, Space, Transfer
from xbackend.isa.semantics import float_conversion

_ON_BITS = (Family.MOVE, Family.INTEGER)


def _cited(code: Code, found: Finding) -> set[int]:
    return set(found.positions)


def _spills(code: Code, found: Finding) -> set[int]:
    """Those off the main path too, where ptxas has marked them."""
    return {*found.positions, *(each for each in local_accesses(code) if code.ops[each].spills)}


def _stack_accesses(code: Code, found: Finding) -> set[int]:
    """An array is also filled and read at fixed offsets."""
    return {each for each in local_accesses(code) if not code.ops[each].spills}


def doubles(code: Code, found: Finding) -> set[int]:
    """The FP64 instructions of an `fp64` finding, with those of the routines that it calls."""
    flow = code.flow
    called = (block for each in found.positions for block in flow.called_blocks.get(flow.block_of[each], ()))
    wide = set(code.positions(Family.FP64))
    tests = {each for each in code.positions(Family.PREDICATE) if code.ops[each].opcode == "DSETP"}
    return wide & {*found.positions, *flow.positions(called)} | tests


def _widenings(code: Code, found: Finding) -> set[int]:
    """The conversions to and from doubles, and the work on their bits and constants."""
    wide = doubles(code, found)
    on_bits = code.definitions.behind(wide, lambda op: op.family in _ON_BITS)
    return {
        *(each for each in code.positions(Family.CONVERT) if 64 in (float_conversion(code.ops[each]) or ())),
        *(each for each in on_bits if code.ops[each].family in _ON_BITS),
    } - all_address_arithmetic(code)


def _makes_a_high_word(op: Operation) -> bool:
    is_sign_extension = op.name == "SHF" and "HI" in op.modifiers and op.sources[1:2] == ("0x1f",)
    return is_sign_extension or "X" in op.modifiers or "EX" in op.modifiers


def _wide_arithmetic(code: Code, found: Finding) -> set[int]:
    """The high words of indices, which leaves each pointer's final add, and what a wide division adds."""
    flow = code.flow
    pointers = {each for use in code.memory for each in address_makers(code, use.position)}
    indices = (all_address_arithmetic(code) | set(found.positions)) - pointers
    needless = {each for each in indices if _makes_a_high_word(code.ops[each])}
    divisors: set[object] = set()
    for call in sorted(each for each in found.positions if code.ops[each].transfer is Transfer.CALL):
        needless.update(_around_a_division(code, flow.block_of[call], divisors))
    return needless or set(found.positions)


def _around_a_division(code: Code, block: int, divisors: set[object]) -> Iterator[int]:
    """The routine, the test that bypasses it, and the bypass's high words. `divisors` are those seen so far.

    Behind that test, a reciprocal can neither leave its loop nor serve a second division.
    """
    flow, ops = code.flow, code.ops
    yield from flow.positions([block, *flow.called_blocks.get(block, ())])
    quick = flow.positions({each for test in flow.predecessors[block] for each in flow.successors[test]})
    for start in [each for each in quick if "RP" in ops[each].modifiers][:1]:
        yield from bypass_of(code, block)
        yield from (each for each in quick if ops[each].name == "MOV" and not ops[each].uses)
        origins = code.definitions.behind([start], lambda op: op.name == "MOV")
        divisor = frozenset(
            ops[each].sources if ops[each].space is Space.CONSTANT else each
            for each in origins
            if ops[each].name != "MOV"
        )
        if flow.loop_at(start) or (divisor and divisor in divisors):
            estimate, refining = reciprocal_steps(code, start)
            yield from (*estimate, *refining)
        divisors.add(divisor)


def _generic_addresses(code: Code, found: Finding) -> set[int]:
    """A shared address has no high word."""
    makers = (each for access in found.positions for each in code.definitions.producers(access))
    return {each for each in makers if _makes_a_high_word(code.ops[each])}


def _byte_moves(code: Code, found: Finding) -> set[int]:
    """The shuffling of bytes beside their accesses."""
    blocks = {code.flow.block_of[each] for each in found.positions}
    return {each for each in code.flow.positions(blocks) if code.ops[each].name in ("PRMT", "prmt")}


def _fences(code: Code, found: Finding) -> set[int]:
    return {each for each in found.positions if code.ops[each].family is Family.FENCE}


def _inserted_waits(code: Code, found: Finding) -> set[int]:
    return {each for each in found.positions if code.ops[each].opcode == "WARPGROUP"}


NEEDLESS: dict[str, Callable[[Code, Finding], set[int]]] = {
    "fp64": _widenings,
    "spill": _spills,
    "local-array": _stack_accesses,
    "parameter-copy": _stack_accesses,
    "fenced-atomic": _fences,
    "wide-index": _wide_arithmetic,
    "negative-index": _cited,
    "generic-access": _generic_addresses,
    "operand-layout": _byte_moves,
    "serialized-wgmma": _inserted_waits,
}
