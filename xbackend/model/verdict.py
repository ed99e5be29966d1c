"""Grades, and the evidence for them."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from xbackend.isa.instruction import Instruction

_MAX_SITES = 6


class Grade(StrEnum):
    """From best to worst."""

    STABLE = "stable"
    LOCALLY_STABLE = "locally_stable"
    TRANSFORMED = "transformed"
    UNKNOWN = "unknown"
    LOST = "lost"

    @property
    def rank(self) -> int:
        return list(Grade).index(self)

    @property
    def holds(self) -> bool:
        return self in (Grade.STABLE, Grade.LOCALLY_STABLE)


def worst(grades: Iterable[Grade]) -> Grade:
    return max(grades, key=lambda grade: grade.rank)


@dataclass(frozen=True)
class Site:
    """An instruction cited as evidence. Its address is a byte offset in SASS and a line number in PTX."""

    address: int
    text: str
    source: str | None = None


def cite(instructions: Iterable[Instruction], limit: int = _MAX_SITES) -> tuple[Site, ...]:
    """The first few of these instructions, each once."""
    ordered = sorted(dict.fromkeys(instructions), key=lambda instruction: instruction.address)
    return tuple(Site(each.address, each.op.text, each.source) for each in ordered[:limit])


@dataclass(frozen=True)
class Evidence:
    grade: Grade
    reason: str
    sites: tuple[Site, ...] = ()


@dataclass(frozen=True)
class Verdict:
    grade: Grade
    intent: str
    # Worst first.
    evidence: tuple[Evidence, ...]
    # Loop control, unrolling and other versions of the loop. They lower no grade.
    notes: tuple[str, ...] = ()
    # "frontend" or "ptxas": where the shape first changed, if it did and the PTX tells.
    stage: str | None = None

    @property
    def reason(self) -> str:
        return self.evidence[0].reason
