"""Facts derived from a kernel's instructions alone."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from xbackend.isa.instruction import Family, Language, Space
from xbackend.model.code.verdict import Citation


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
class Prediction:
    """The cycles that one warp, alone on its scheduler, needs for one pass through a loop's body."""

    cycles: float
    # Why it is only a lower bound; empty if it is a prediction.
    why_bound: str
    # The largest part of `parts`: dependency, issue, a pipe, a scoreboard, register banks or the branch.
    limiter: str
    parts: Mapping[str, float]
    # The instructions that cost the most beyond their own issue.
    critical: tuple[Citation, ...] = ()
    # The GPU that the latencies were measured on.
    calibrated_on: str = ""
    # What the register banks are predicted to add to a lower bound, if the loop is mostly FFMAs.
    bank_cycles: float = 0.0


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
    # The longest run of dependent instructions within one pass, and its first few.
    critical_length: int = 0
    critical_path: tuple[Citation, ...] = ()
    # The sum of the body's stall counts, where the listing has control codes.
    stall_cycles: int | None = None
    # SASS alone.
    prediction: Prediction | None = None

    @property
    def cycles(self) -> float | None:
        return self.prediction.cycles if self.prediction else None

    @property
    def links(self) -> int:
        return sum(chain.links for chain in self.chains)

    @property
    def chain_counts(self) -> list[tuple[str, int]]:
        """Each kind of chain, as in `16 FFMA`, and how many of it there are."""
        return sorted(Counter(f"{chain.depth} {chain.opcode}" for chain in self.chains).items())


class Pattern(StrEnum):
    """How the addresses of a warp's lanes relate."""

    BROADCAST = "broadcast"
    STRIDED = "strided"
    IRREGULAR = "irregular"
    GATHER = "gather"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Access:
    """The memory instructions of one kind. `bits` is what one thread moves."""

    kind: Family
    space: Space
    bits: int
    count: int
    pattern: Pattern = Pattern.UNKNOWN
    # Bytes from one lane's address to the next lane's, where that is a constant.
    lane_stride: int | None = None
    cache_hint: str = ""


class Missing(StrEnum):
    """The fact that is needed to tell an access's lane pattern."""

    BLOCK = "block"
    ARGUMENT = "argument"
    GRID = "grid"
    # The address comes from data, or from arithmetic that is not followed.
    ADDRESS = "address"


@dataclass(frozen=True)
class Undecided:
    """Accesses for which it cannot be told whether they are uncoalesced, or have bank conflicts."""

    missing: Missing
    message: str
    count: int
    sites: tuple[Citation, ...]


@dataclass(frozen=True)
class IdiomUse:
    meaning: str
    ptx: str
    sass: str
    count: int
    example: str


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
    # Instructions by execution pipe (SASS alone), and by source line.
    pipes: Mapping[str, int] = field(default_factory=dict)
    source_lines: Mapping[str, int] = field(default_factory=dict)
    idioms: tuple[IdiomUse, ...] = ()
    # Like `opcodes`, but under the names that SASS and PTX share.
    operations: Mapping[str, int] = field(default_factory=dict)
    # Distinct general registers; 0 for PTX.
    registers_written: int = 0
    truncated: bool = False
    # Named barriers that it needs.
    barriers: int = 0
    # The distinct tensor-core instructions, with the modifiers that name their types.
    products: tuple[str, ...] = ()
    undecided: tuple[Undecided, ...] = ()

    @property
    def main_loop(self) -> Loop | None:
        """The loop whose chains have the most links."""
        return max(self.loops, key=lambda loop: loop.links, default=None)

    def accesses_of(self, space: Space) -> list[Access]:
        return [access for access in self.accesses if access.space == space]

    def widest(self, kind: Family, space: Space) -> int:
        """Bits of the widest such access; 0 if there is none."""
        return max((a.bits for a in self.accesses if (a.kind, a.space) == (kind, space)), default=0)


def fuses_more(first: Shape, second: Shape) -> bool:
    """Whether the second has separate multiplies and adds where the first has fused ones."""
    return any(
        first.operations.get(fused, 0) > second.operations.get(fused, 0)
        and all(first.operations.get(name, 0) < second.operations.get(name, 0) for name in separate)
        for fused, *separate in (("FFMA", "FMUL", "FADD"), ("DFMA", "DMUL", "DADD"))
    )
