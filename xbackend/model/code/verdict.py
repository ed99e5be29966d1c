"""Grades, and the evidence for them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

from xbackend.isa.instruction import Instruction
from xbackend.isa.sass.control import as_written

_MAX_SITES = 6
# A hazard that is worth less than this share of the time is folded away.
MINOR_SHARE = 0.02


class Grade(StrEnum):
    """From best to worst."""

    STABLE = "stable"
    LOCALLY_STABLE = "locally_stable"
    TRANSFORMED = "transformed"
    UNKNOWN = "unknown"
    LOST = "lost"

    @cached_property
    def rank(self) -> int:
        return list(Grade).index(self)

    @property
    def holds(self) -> bool:
        return self in (Grade.STABLE, Grade.LOCALLY_STABLE)


def worst(grades: Iterable[Grade]) -> Grade:
    return max(grades, key=lambda grade: grade.rank)


@dataclass(frozen=True)
class Citation:
    """An instruction cited as evidence. Its address is a byte offset in SASS and a line number in PTX."""

    address: int
    text: str
    source: str | None = None
    # As in `--:-:0:-:1`; docs/analyze.md explains the fields.
    control: str | None = None


def site_of(instruction: Instruction) -> Citation:
    control = None if instruction.control is None else as_written(instruction.control)
    return Citation(instruction.address, instruction.op.text, instruction.source, control)


def cite(instructions: Iterable[Instruction], limit: int = _MAX_SITES) -> tuple[Citation, ...]:
    """The first few of these instructions, each once."""
    distinct = {(each.address, each.op.text): each for each in instructions}
    return tuple(site_of(distinct[key]) for key in sorted(distinct)[:limit])


@dataclass(frozen=True)
class Evidence:
    grade: Grade
    reason: str
    sites: tuple[Citation, ...] = ()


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


@dataclass(frozen=True)
class Hazard:
    rule: str
    message: str
    # For the kernel's own frontend, or for each of them if that is not known.
    remedy: str
    # How many instructions show it, and the first few of them.
    count: int
    sites: tuple[Citation, ...]
    # Higher is worse, within one rule: a conflict's ways, or the sectors moved for each that is used.
    # 0 where the rule has no measure.
    severity: float = 0
    # Whether it rests on a simulated launch's counts, and not on one warp's first trip.
    counted: bool = field(default=False, compare=False)
    # What mending it would save in a predicted launch, and that as a share of the launch's time.
    saves_us: float | None = field(default=None, compare=False)
    share: float | None = field(default=None, compare=False)
    # Why it has no price although its launch was predicted.
    why_unpriced: str = field(default="", compare=False)
    # A guess at that share from the code alone, with each instruction weighed by its loop depth.
    weight: float | None = field(default=None, compare=False)
    # Whether it rests on the launch's size or data. Assertions, snapshots and `diff --check` pass over it.
    advisory: bool = field(default=False, compare=False)
    # The addresses of the instructions that `sites` leaves out. Records of earlier releases have none.
    other_addresses: tuple[int, ...] = field(default=(), compare=False)

    @property
    def worth(self) -> float | None:
        """The share of the time that it is taken to cost: its price, or else its weight."""
        return self.weight if self.share is None else self.share

    @property
    def addresses(self) -> set[int]:
        return {*(site.address for site in self.sites), *self.other_addresses}

    @property
    def is_minor(self) -> bool:
        return self.worth is not None and self.worth < MINOR_SHARE

    @property
    def rank(self) -> tuple[bool, bool, float]:
        """Sorts the largest first. Those without a price stand between the major and the minor ones."""
        return self.is_minor, self.share is None, -(self.worth or 0)


def largest_first(hazards: Iterable[Hazard]) -> tuple[Hazard, ...]:
    return tuple(sorted(hazards, key=lambda each: each.rank))


def of_the_code(hazards: Iterable[Hazard]) -> list[Hazard]:
    """The hazards that checks go by, in an order that no price moves."""
    return sorted((each for each in hazards if not each.advisory), key=lambda each: each.rule)
