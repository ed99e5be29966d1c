"""Index arithmetic that does more than the addresses need."""

from xbackend.analysis.addresses.values import Value, plus, scaled
from xbackend.analysis.chains.recurrences import Region
from xbackend.analysis.code import Code
from xbackend.analysis.hazards.base import (
    Finding,
    address_arithmetic,
    all_address_arithmetic,
    finding,
    outside_slow_paths,
)
from xbackend.analysis.hazards.high_words import is_sign_shift, is_wide, may_be_widened
from xbackend.isa import formulas
from xbackend.isa.instruction import GLOBAL_SPACES, Family, Operation, Transfer
from xbackend.isa.sass.operands import INTEGER
from xbackend.isa.semantics import address_registers, formula_of
from xbackend.model.code.shape import Pattern


def wide_index(code: Code) -> Finding | None:
    divisions = _wide_divisions(code)
    if divisions and (found := sorted(divisions & all_address_arithmetic(code))):
        return Finding("a 64-bit division or remainder feeds an address", found)
    found = [position for loop in code.loops for position in _wide_counter(code, loop)]
    return finding("a loop over memory counts in 64 bits", outside_slow_paths(code, found))


def _wide_divisions(code: Code) -> set[int]:
    ops, flow = code.ops, code.flow
    # SASS has no divide: a reciprocal starts one by a variable, and a carrying multiply one by a constant.
    reciprocals = [p for p in code.positions(Family.CONVERT) if "RP" in ops[p].modifiers]
    found = {p for p in reciprocals if is_wide(ops[p])}
    found |= {p for p in code.positions(Family.INTEGER) if ops[p].modifiers and _divides_widely(ops[p])}
    dividing = {flow.block_of[position] for position in found}
    # A linked routine is not in the listing, but the 32-bit division that bypasses it is.
    bypasses = {flow.predecessors[flow.block_of[position]] for position in reciprocals}
    for position in code.positions(Family.CONTROL) if reciprocals else ():
        block = flow.block_of[position]
        if ops[position].transfer is Transfer.CALL:
            body = flow.called_blocks.get(block)
            is_bypassed = (
                body is None and len(flow.predecessors[block]) == 1 and flow.predecessors[block] in bypasses
            )
            if is_bypassed or not dividing.isdisjoint(body or ()):
                found.add(position)
    return found


def _divides_widely(op: Operation) -> bool:
    if op.name != "IMAD":
        return op.opcode in ("div", "rem") and is_wide(op)
    if "X" in op.modifiers and "WIDE" in op.modifiers:
        return any(INTEGER.fullmatch(source) and abs(int(source, 16)) >= 1 << 16 for source in op.sources)
    return "hi" in op.modifiers and is_wide(op) and op.sources[-1].lstrip("-").isdigit()


def _wide_counter(code: Code, loop: Region) -> list[int]:
    graph = loop.graph
    tests = [
        member
        for member in sorted(loop.deciding)
        if graph.ops[member].name in ("ISETP", "setp")
        and ("EX" in graph.ops[member].modifiers or is_wide(graph.ops[member]))
    ]
    # Only a test whose high word is itself carried from trip to trip shows a 64-bit counter.
    counters = [
        member
        for member in sorted(loop.deciding)
        if member in graph.carried and _adds_high_words(graph.ops[member])
    ]
    if not (tests and counters):
        return []
    accesses = [graph.ops[member] for member in loop.own if graph.ops[member].space in GLOBAL_SPACES]
    pointers = {register for op in accesses for register in address_registers(op)}
    pointers.update(
        use
        for op, defs in zip(graph.ops, graph.defs, strict=True)
        if op.name == "MOV" and pointers & set(defs)
        for use in op.uses
    )
    # A loop that compares a pointer with its end has no separate counter.
    walks = any(pointers.intersection(graph.ops[member].uses) for member in loop.deciding)
    if not accesses or walks or may_be_widened(code, [graph.positions[member] for member in tests]):
        return []
    return [graph.positions[member] for member in counters + tests]


def _adds_high_words(op: Operation) -> bool:
    return op.name in ("IADD3", "IMAD", "LEA") and (
        "X" in op.modifiers or "64" in op.modifiers or is_wide(op)
    )


def negative_index(code: Code) -> Finding | None:
    gathers = [use.position for use in code.memory if use.pattern is Pattern.GATHER]
    found: list[int] = []
    for position in sorted(address_arithmetic(code, gathers)) if gathers else ():
        tests = [p for p in _conditions(code, position) if _tests_sign_of_load(code, p)]
        if tests and _brings_in_a_length(code, position, tests[0]):
            found += [tests[0], position]
    return finding("a loaded index is checked for Python's negative wrap-around before it is used", found)


def _conditions(code: Code, position: int) -> list[int]:
    """What may decide whether this instruction selects, masks or adds."""
    op = code.ops[position]
    if op.name in ("SEL", "selp", "LOP3"):
        return list(code.definitions.producers(position))
    return list(code.definitions.reaching(op.guard, position)) if op.guard and op.name == "IADD3" else []


def _tests_sign_of_load(code: Code, position: int) -> bool:
    op = code.ops[position]
    is_ordering = op.name in ("ISETP", "setp") and op.modifiers[0].lower() in ("lt", "ge", "gt", "le")
    is_signed = not any(modifier[0] in "Uu" and modifier[1:].isdigit() for modifier in op.modifiers)
    against_zero = not set(op.sources[:2]).isdisjoint(("RZ", "URZ", "0", "-1", "-0x1"))
    if not (is_sign_shift(op) or (is_ordering and is_signed and against_zero)):
        return False
    origins = code.definitions.behind(
        [position], lambda each: each.name in ("MOV", "cvt") or is_sign_shift(each)
    )
    return any(
        code.ops[each].family is Family.LOAD and code.ops[each].space in GLOBAL_SPACES for each in origins
    )


def _brings_in_a_length(code: Code, position: int, test: int) -> bool:
    op, lanes = code.ops[position], code.lanes
    formula = formula_of(op, op.defs[0]) if op.defs else None
    if isinstance(formula, formulas.Select):
        arms = [lanes.evaluate(arm, position) for arm in (formula.if_true, formula.if_false)]
        return _is_length(plus(arms[0], scaled(arms[1], -1)))
    if op.name == "LOP3" and not is_sign_shift(code.ops[test]):
        return False
    parts: tuple[formulas.Formula, ...] = ()
    if isinstance(formula, formulas.Sum | formulas.Bitwise):
        parts = formula.terms if isinstance(formula, formulas.Sum) else formula.arguments
    return any(_is_length(lanes.evaluate(part, position)) for part in parts)


def _is_length(value: Value) -> bool:
    """Whether the value may be an array's length. A constant 2**n - 1 rounds a signed division instead."""
    size = abs(value.offset)
    return value.is_uniform and (bool(value.terms) or size & (size + 1) != 0)
