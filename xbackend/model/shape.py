"""Facts derived from a kernel's instructions alone."""

from collections.abc import Mapping
from dataclasses import dataclass

from xbackend.isa.instruction import Family, Language, Space


def format_address(language: Language, address: int) -> str:
    return f"line {address}" if language is Language.PTX else f"{address:#06x}"


@dataclass(frozen=True)
class Chain:
    """A loop-carried recurrence, named for its most frequent operation."""

    opcode: str
    # Links for each source trip; `links` counts them before dividing by the unroll factor.
    depth: int
    links: int
    registers: tuple[str, ...]
    # False if the value forks and joins again on its way round.
    simple: bool
    # Operations on the recurrence besides its links and copies.
    mixed_with: tuple[str, ...] = ()


@dataclass(frozen=True)
class Loop:
    start: int
    end: int
    instructions: int
    nesting: int
    counter_step: int | None
    unroll: int
    chains: tuple[Chain, ...]
    control: int
    clock_reads: int
    other: int
    # What one thread reads from global memory in one pass through the body.
    loaded_bytes: int
    source: str | None = None


@dataclass(frozen=True)
class Access:
    """The memory instructions of one kind. `bits` is what one thread moves."""

    kind: Family
    space: Space
    bits: int
    count: int


@dataclass(frozen=True)
class Shape:
    language: Language
    instructions: int
    unparsed: int
    unknown_opcodes: Mapping[str, int]
    families: Mapping[str, int]
    opcodes: Mapping[str, int]
    accesses: tuple[Access, ...]
    loops: tuple[Loop, ...]
    # The approximate, flushing and fusing floating-point forms in use.
    math: tuple[str, ...]
    warnings: tuple[str, ...] = ()

    def accesses_of(self, space: Space) -> list[Access]:
        return [access for access in self.accesses if access.space is space]

    def widest(self, kind: Family, space: Space) -> int:
        """Bits of the widest such access; 0 if there is none."""
        return max((a.bits for a in self.accesses if (a.kind, a.space) == (kind, space)), default=0)
