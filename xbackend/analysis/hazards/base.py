"""What the rules share."""

from xbackend.analysis.code import Code
from xbackend.isa.instruction import Family, Space
from xbackend.isa.semantics import address_registers, float_limit

# A message, and the positions of the instructions that show it, the most telling first.
Finding = tuple[str, list[int]] | None

GLOBAL_SPACES = (Space.GLOBAL, Space.GENERIC)
_INDEX_FAMILIES = (Family.INTEGER, Family.MOVE, Family.CONVERT, Family.SPECIAL, Family.CONTROL)
# Math libraries leave their fast paths only for arguments at least this large.
_SLOW_PATH_LIMIT = 1e4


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


def address_arithmetic(code: Code, accesses: list[int]) -> set[int]:
    """The instructions that these accesses' addresses are made by, up to and including loads of indices."""
    definitions = code.definitions
    starts = {each for p in accesses for each in definitions.producers(p, address_registers(code.ops[p]))}
    return definitions.slice(starts, lambda op: op.family in _INDEX_FAMILIES)
