"""Where the time of a program's typical step goes, and what to change."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from xbackend.model.code.kernel import Kernel
from xbackend.model.steps.timeline import Basis, Caller, Phase

# The operation of events that no recorded call launched.
NO_OPERATION = "(no operation)"
_HELD_UP_SHARE = 0.75


@dataclass(frozen=True)
class KernelTime:
    """The launches of one kernel, copy or memset, with one grid and block, by one group of calls."""

    name: str
    launches: int
    time_us: float
    grid: tuple[int, ...] = ()
    block: tuple[int, ...] = ()
    # Its position in `ProfileFindings.code`, if its code is known.
    code: int | None = None


@dataclass(frozen=True, kw_only=True)
class CallGroup:
    """The calls of one operation with the same shapes, from one place. Figures are for all of them."""

    operation: str
    # Such as `bfloat16 8192x768, 768x50257`. Empty if they were not recorded.
    shapes: str
    phase: Phase
    caller: Caller
    calls: int
    # Events that overlap on several streams count in full.
    time_us: float
    basis: Basis
    flops: int | None = None
    bytes: int | None = None
    # The least time that the card allows for that work, and the limit that sets it: a key of `roofs`.
    least_us: float | None = None
    roof: str = ""
    kernels: tuple[KernelTime, ...] = ()


@dataclass(frozen=True)
class Span:
    """A stretch of the typical step for which a stream was busy. It counts from the step's start."""

    start_us: float
    time_us: float
    stream: int
    # The position in `ProfileFindings.calls` of the group that took most of it.
    group: int


@dataclass(frozen=True, kw_only=True)
class StepFinding:
    """Something to change in a step, and what that would save."""

    rule: str
    # In one step. None if it cannot be priced.
    saves_us: float | None
    message: str
    change: str
    # Its place: a line, and a module's path in which `*` stands for each layer's number.
    source: str | None = None
    text: str = ""
    # The line inside an installed package, where `source` only calls that.
    library_source: str | None = None
    module: str = ""
    # The time that it concerns, and the positions in `ProfileFindings.calls` of that work.
    time_us: float = 0.0
    groups: tuple[int, ...] = ()
    # Whether it saves idle time, and not the time of kernels.
    is_idle_time: bool = False
    # What its kernels would save, where `saves_us` also follows from the host's measured pace.
    saves_kernels_us: float | None = None

    @property
    def is_held_up(self) -> bool:
        """Whether the step would keep much less than its kernels save, since the GPU waits for the host."""
        return (self.saves_us or 0.0) < _HELD_UP_SHARE * (self.saves_kernels_us or 0.0)


@dataclass(frozen=True)
class StepTime:
    time_us: float
    # The time during which at least one kernel, copy or memset ran.
    busy_us: float
    launches: int
    # Why it does not count as a usual step. Empty if it does.
    set_apart: str = ""
    compiling_us: float = 0.0
    autotuning_us: float = 0.0


@dataclass(frozen=True, repr=False, kw_only=True)
class ProfileFindings:
    title: str
    gpu: str
    # The card whose limits give the roofs, and those limits: `memory` in GB/s, and the others in GFLOP/s.
    card: str = ""
    roofs: Mapping[str, float] = field(default_factory=dict)
    # False on a stand-in GPU. Each time is then within a factor of 1 + `error`, if the model holds.
    is_measured: bool
    error: float = 0.0

    steps: tuple[StepTime, ...]
    step_mark: str = ""
    # The position of the usual step with the median time. Everything below is about that step.
    typical: int
    calls: tuple[CallGroup, ...]
    spans: tuple[Span, ...] = ()
    # The largest first.
    findings: tuple[StepFinding, ...] = ()
    # `Timeline.kernels`. The result's `kernels` are the rows of its table by kernel.
    code: tuple[Kernel, ...] = ()

    has_exact_lines: bool = True
    untimed: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    exit_status: int = 0

    @property
    def step_us(self) -> float:
        return self.steps[self.typical].time_us

    @property
    def busy_us(self) -> float:
        return self.steps[self.typical].busy_us

    @property
    def idle_us(self) -> float:
        return max(0.0, self.step_us - self.busy_us)
