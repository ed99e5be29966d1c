"""What the rules share."""

from collections.abc import Iterator
from typing import NamedTuple

from xbackend.analysis.addresses.memory import MemoryUse
from xbackend.analysis.code import Code
from xbackend.isa.instruction import Family, Space
from xbackend.isa.semantics import address_registers, float_limit

GLOBAL_SPACES = (Space.GLOBAL, Space.GENERIC)
_INDEX_FAMILIES = (Family.INTEGER, Family.MOVE, Family.CONVERT, Family.SPECIAL, Family.CONTROL)
# Math libraries leave their fast paths only for arguments at least this large.
_SLOW_PATH_LIMIT = 1e4


class Finding(NamedTuple):
    message: str
    # Of the instructions that show it, the most telling first.
    positions: list[int]
    # Each picks a remedy in place of the rule's usual one.
    causes: tuple[str, ...] = ()
    # A width in bytes that the remedy names.
    size: int = 0
    severity: float = 0


def slow_path_blocks(code: Code) -> set[int]:
    """Code behind a test of a float against a huge constant, and subroutines that only such code calls."""
    flow = code.flow
    slow: set[int] = set()
    for block in flow.order:
        parent = flow.immediate_dominators[block]
        if parent in slow or (flow.predecessors[block] == (parent,) and _tests_for_huge(code, parent)):
            slow.add(block)
    callers = flow.called_blocks.keys() - slow - flow.subroutine_blocks
    return slow | flow.subroutine_blocks.difference(*(flow.called_blocks[caller] for caller in callers))


def _tests_for_huge(code: Code, before: int) -> bool:
    position = code.flow.blocks[before][-1]
    guard = code.ops[position].guard
    if not guard or len(code.flow.successors[before]) < 2:
        return False
    tests = code.definitions.slice(
        code.definitions.reaching(guard, position), lambda op: op.family is Family.PREDICATE
    )
    return any((float_limit(code.ops[test]) or 0) >= _SLOW_PATH_LIMIT for test in tests)


def address_makers(code: Code, access: int) -> Iterator[int]:
    return code.definitions.producers(access, address_registers(code.ops[access]))


def address_arithmetic(code: Code, accesses: list[int]) -> set[int]:
    """The instructions that these accesses' addresses are made by, up to and including loads of indices."""
    starts = {each for access in accesses for each in address_makers(code, access)}
    return code.definitions.slice(starts, lambda op: op.family in _INDEX_FAMILIES)


def bases(use: MemoryUse) -> set[str]:
    """What may be the array that the access goes to."""
    return {symbol.origin for symbol, factor in use.address.terms if factor == 1}


def is_global(use: MemoryUse) -> bool:
    """A generic address that starts at a kernel's parameter is a global one."""
    if use.op.space is Space.GENERIC:
        return any(base.startswith("c[0x0]") for base in bases(use))
    return use.op.space is Space.GLOBAL
