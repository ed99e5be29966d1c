"""What a folder holds beside its launches: what each is for, and what GPUs measured."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from benchmarks.counts.cases import Case
from xbackend.model import codec
from xbackend.model.runs.record import Device

ROLES = "roles.json"
# A launch, and the cubin that holds its kernel.
Built = tuple[Case, bytes]


class Set(StrEnum):
    """A kernel is in one set for all seeds. The misses of a held-out set may not serve to mend the model."""

    MENDING = "mending"
    HELD_OUT = "held-out"
    PAIRS = "pairs"
    HELD_OUT_PAIRS = "held-out-pairs"

    @property
    def is_held_out(self) -> bool:
        return self in (Set.HELD_OUT, Set.HELD_OUT_PAIRS)

    @property
    def has_pairs(self) -> bool:
        return self in (Set.PAIRS, Set.HELD_OUT_PAIRS)


class Group(NamedTuple):
    """Configurations of one kernel that all do the same job."""

    kind: str
    set: Set
    launches: Sequence[Built]


class Fix(NamedTuple):
    """A kernel with a hazard, and the same kernel with only that hazard mended."""

    rule: str
    faulty: Built
    fixed: Built


@dataclass(frozen=True)
class Role:
    """A launch's part in the benchmark. A pair's kind is its rule, and its faulty launch comes first."""

    kind: str
    set: Set
    group: int


@dataclass(frozen=True)
class Roles:
    arch: str
    # In the order of the plan's cases.
    roles: tuple[Role, ...]


@dataclass(frozen=True)
class Measurement:
    time_us: float | None = None
    # Why it has no time.
    failure: str = ""
    # What may have spoilt the time, such as throttling.
    doubt: str = ""
    # From Nsight Compute.
    dram_bytes: int | None = None
    l2_bytes: int | None = None


@dataclass(frozen=True)
class Measured:
    device: Device
    when: str
    # By the launch's number in the plan.
    launches: Mapping[str, Measurement] = field(default_factory=dict)


def read_roles(folder: Path) -> Roles:
    return codec.loads(Roles, (folder / ROLES).read_bytes())


def read_measured(path: Path) -> Measured:
    return codec.loads(Measured, path.read_bytes())
