"""Divisions in SASS, which has no instruction for them: the steps that a multiplication would not need."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from xbackend.analysis.code import Code
from xbackend.analysis.hazards.high_words import is_wide
from xbackend.isa.instruction import Family, Operation, Transfer

# A quotient is corrected twice, and then given its sign.
_MOST_CORRECTIONS = 14
# The instructions of the quick way around a routine.
_LONGEST_BYPASS = 48


class Division(NamedTuple):
    is_integer: bool
    # The instruction that names it, and all that its remedy does away with.
    position: int
    needless: set[int]


def divisions(code: Code) -> list[Division]:
    """Those by a value that is not known when the code is compiled."""
    starts = [each for each in code.positions(Family.CONVERT) if _starts_a_narrow_division(code.ops[each])]
    whole = [division for start in starts for division in _integer_divisions(code, start)]
    return [*whole, *filter(None, (_float_division(code, each) for each in code.positions(Family.CONTROL)))]


def _starts_a_narrow_division(op: Operation) -> bool:
    """`wide-index` has those of 64 bits."""
    return "RP" in op.modifiers and not is_wide(op)


def _following(code: Code, start: int, passes: Callable[[Operation], bool]) -> tuple[set[int], set[int]]:
    """What depends on this instruction by way of those that pass, and the readers at which that ends."""
    found, ends, pending = {start}, set(), [start]
    while pending:
        for reader in code.definitions.readers(pending.pop()):
            if not passes(code.ops[reader]):
                ends.add(reader)
            elif reader not in found:
                found.add(reader)
                pending.append(reader)
    return found, ends


def _is_high_product(op: Operation) -> bool:
    return op.opcode in ("IMAD", "UIMAD") and ("HI" in op.modifiers or "WIDE" in op.modifiers)


def reciprocal_steps(code: Code, start: int) -> tuple[set[int], list[int]]:
    """The steps that estimate an integer's reciprocal, and the high products that refine it."""
    estimate, ends = _following(code, start, lambda op: not _is_high_product(op) and op.space is None)
    return estimate, [each for each in ends if _is_high_product(code.ops[each])]


def _integer_divisions(code: Code, start: int) -> Iterator[Division]:
    """Each high product with the refined reciprocal is a quotient."""
    ops, (estimate, refining) = code.ops, reciprocal_steps(code, start)
    for refined in refining:
        copies, products = _following(code, refined, lambda op: op.name == "MOV")
        for quotient in (each for each in products if _is_high_product(ops[each])):
            signs = {each for each in code.definitions.producers(quotient) if ops[each].opcode == "IABS"}
            yield Division(True, quotient, estimate | copies | signs | _corrections(code, quotient))


def _corrections(code: Code, quotient: int) -> set[int]:
    """The tests of the remainder, and the guarded steps that they decide."""
    ops = code.ops
    negated, products = _following(code, quotient, lambda op: op.name == "MOV" or _negates(op))
    remainders = [each for each in products if ops[each].name == "IMAD"]

    def corrects(op: Operation) -> bool:
        is_arithmetic = op.family in (Family.INTEGER, Family.MOVE)
        return (op.name == "ISETP" and "U32" in op.modifiers) or (is_arithmetic and bool(op.guard))

    steps = _following(code, min(remainders), corrects)[0] - set(remainders) if remainders else set()
    return set(sorted(steps)[:_MOST_CORRECTIONS]) | negated - {quotient}


def _negates(op: Operation) -> bool:
    return any(each.startswith("-R") for each in op.sources) and "RZ" in op.sources


def _float_division(code: Code, call: int) -> Division | None:
    """An IEEE quotient or reciprocal: a quick way, a test, and a call for the operands that fail it."""
    flow, ops = code.flow, code.ops
    block = flow.block_of[call]
    if ops[call].transfer is not Transfer.CALL or len(flow.predecessors[block]) != 1:
        return None
    (test,) = flow.predecessors[block]
    # A quotient's quick way lies before the call, and a reciprocal's beside it.
    if checks := [each for each in flow.blocks[test] if ops[each].opcode == "FCHK"]:
        last = [each for each in flow.blocks[test] if ops[each].name == "FFMA"][-1:]
        behind = code.definitions.behind(last, lambda op: op.name == "FFMA")
        reciprocals = sorted(each for each in behind if _is_reciprocal(ops[each]))[-1:]
        steps = {each for start in reciprocals for each in _following(code, start, _is_step)[0]} & behind
        steps -= {each for each in reciprocals if not _is_the_same_in_each_trip(code, each)}
        return Division(False, checks[-1], {checks[-1], *steps, *bypass_of(code, block)})
    quick = flow.positions(set(flow.successors[test]) - {block})
    if not (quick and _is_reciprocal(ops[quick[0]])):
        return None
    steps = _following(code, quick[0], _is_step)[0].intersection(quick[1:])
    return Division(False, quick[0], {*steps, *bypass_of(code, block)})


def bypass_of(code: Code, block: int) -> Iterator[int]:
    """The branch around this block, its test, and the instructions that bring the lanes together again."""
    flow = code.flow
    for test in flow.predecessors[block]:
        branch = flow.blocks[test][-1]
        yield branch
        yield from code.definitions.reaching(code.ops[branch].guard or "", branch)
        yield from [each for each in flow.blocks[test] if code.ops[each].opcode == "BSSY"][-1:]
    following = range(flow.blocks[block].stop, min(len(code.ops), flow.blocks[block].stop + _LONGEST_BYPASS))
    yield from [each for each in following if code.ops[each].opcode == "BSYNC"][:1]


def _is_reciprocal(op: Operation) -> bool:
    return op.opcode == "MUFU" and "RCP" in op.modifiers


def _is_step(op: Operation) -> bool:
    return op.name in ("FFMA", "FADD")


def _is_the_same_in_each_trip(code: Code, position: int) -> bool:
    flow, loop = code.flow, code.flow.loop_at(position)
    inputs = code.definitions.behind([position], lambda op: op.name == "MOV")
    return loop is not None and all(
        flow.block_of[each] not in loop.blocks or code.ops[each].name in ("MOV", "LDC") for each in inputs
    )
