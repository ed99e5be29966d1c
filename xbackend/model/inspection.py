"""A user's own kernel, with its code."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from xbackend.errors import UsageError, unknown_choice
from xbackend.model.code.kernel import KernelReading
from xbackend.model.code.names import short_name
from xbackend.model.code.occupancy import Occupancy
from xbackend.model.runs.key import Parameters, format_settings
from xbackend.model.runs.record import STAGES


@dataclass(frozen=True)
class LaunchGroup:
    """The launches of one kernel with one configuration."""

    grid: tuple[int, ...]
    block: tuple[int, ...]
    shared_bytes: int
    count: int
    # None if CUPTI gave no record of any of them.
    total_us: float | None
    median_us: float | None
    occupancy: Occupancy | None = None


@dataclass(frozen=True, repr=False)
class InspectedKernel(KernelReading):
    # The frontend or library that it came from.
    origin: str = ""
    # Its constants and options; for an autotuned kernel, those of one candidate.
    config: Parameters = field(default_factory=dict)
    # Whether an autotuner picked it.
    chosen: bool = False
    code_sha256: str | None = None
    why_no_code: str = ""
    tools: Mapping[str, str] = field(default_factory=dict)
    # The text of each stage, and of each source line that the code names.
    stages: Mapping[str, str] = field(default_factory=dict)
    quoted_lines: Mapping[str, str] = field(default_factory=dict)
    launches: tuple[LaunchGroup, ...] = ()

    def stage(self, name: str) -> str:
        if name not in STAGES:
            raise unknown_choice("stage", name, STAGES)
        if name not in self.stages:
            reason = self.why_no_code or f"it has: {', '.join(self.stages)}"
            raise UsageError(f"{self.label} has no {name}; {reason}")
        return self.stages[name]

    @property
    def sass(self) -> str:
        return self.stage("sass")

    @property
    def ptx(self) -> str:
        return self.stage("ptx")

    @property
    def launch_count(self) -> int:
        return sum(group.count for group in self.launches)

    @property
    def total_us(self) -> float | None:
        times = [group.total_us for group in self.launches if group.total_us is not None]
        return sum(times) if times else None

    @property
    def label(self) -> str:
        return f"{short_name(self.demangled)} {format_settings(self.config)}".strip()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.label!r}, {self.arch}, {self.shape.instructions} instructions)"
