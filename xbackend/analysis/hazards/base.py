"""What the hazard rules share."""

from collections.abc import Mapping
from typing import NamedTuple

from xbackend.analysis.addresses.memory import MemoryUse
from xbackend.analysis.code import Code
from xbackend.isa.instruction import Family, Space
from xbackend.isa.semantics import address_registers

_INDEX_FAMILIES = (Family.INTEGER, Family.MOVE, Family.CONVERT, Family.SPECIAL, Family.CONTROL)


class Finding(NamedTuple):
    message: str
    # The positions of the instructions that show it, the best evidence first.
    positions: list[int]
    # Each picks a remedy in place of the rule's usual one.
    causes: tuple[str, ...] = ()
    # A width in bytes that the remedy names.
    size: int = 0
    severity: float = 0
    # For each access, how many times its ideal it costs, where the rule measures that.
    factors: Mapping[int, float] = {}


def finding(message: str, positions: list[int]) -> Finding | None:
    """A finding, if any instruction shows it."""
    return Finding(message, positions) if positions else None


def outside_slow_paths(code: Code, positions: list[int]) -> list[int]:
    return [position for position in positions if code.flow.block_of[position] not in code.slow_blocks]


def address_makers(code: Code, access: int) -> tuple[int, ...]:
    """The instructions that write the registers of this access's address."""
    return code.definitions.producers(access, address_registers(code.ops[access]))


def address_arithmetic(code: Code, accesses: list[int]) -> set[int]:
    """The instructions that compute these accesses' addresses, back to and including loads of indices."""
    return index_arithmetic(code, {each for access in accesses for each in address_makers(code, access)})


def all_address_arithmetic(code: Code) -> set[int]:
    return address_arithmetic(code, [use.position for use in code.memory])


def index_arithmetic(code: Code, starts: set[int]) -> set[int]:
    """These instructions and those that compute their inputs, back to and including loads."""
    return code.definitions.slice(starts, lambda op: op.family in _INDEX_FAMILIES)


def bases(use: MemoryUse) -> set[str]:
    """The symbols that may be the base pointer of the access."""
    return {symbol.origin for symbol, factor in use.address.terms if factor == 1}


def is_global(use: MemoryUse) -> bool:
    """Whether the access goes to global memory, as a generic one does that is based on a kernel parameter."""
    if use.op.space is Space.GENERIC:
        return any(base.startswith("c[0x0]") for base in bases(use))
    return use.op.space is Space.GLOBAL
