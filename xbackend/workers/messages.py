"""What travels between a run and its workers. Kernels do not pickle, so jobs name them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from xbackend.model.code.profile import Profile
from xbackend.model.runs.key import CellKey
from xbackend.model.runs.record import Check, Device, Failure, KernelLaunch, Limits, Timing, Work
from xbackend.profiling.trace import LoadedCode
from xbackend.toolchain.cache import Cache, Entry


@dataclass(frozen=True)
class CompileJob:
    suite: Path
    key: CellKey
    cache: Cache
    build_key: str
    ptxas: Path | None = None


@dataclass(frozen=True)
class Built:
    entry: Entry
    cached: bool


@dataclass(frozen=True)
class DescribeJob:
    """The answer is the worker's Environment."""


@dataclass(frozen=True)
class WarmUpJob:
    """Pay for imports and the CUDA context while other processes compile."""

    backends: tuple[str, ...]


@dataclass(frozen=True)
class MeasureJob:
    """Rivals: they share their inputs, and are timed in turn."""

    suite: Path
    cache: Cache
    device: Device
    cells: tuple[tuple[CellKey, Entry], ...]


@dataclass(frozen=True)
class CompareJob:
    """A user's callables, each named by its cell and its position in the parcel."""

    device: Device
    cells: tuple[tuple[CellKey, int], ...]
    reference_name: str
    atol: float | None
    rtol: float | None
    flops: int = 0
    backward: bool = False
    # Whether the reference is one of the callables.
    reference_is_rival: bool = False
    limits: Limits | None = None


@dataclass(frozen=True)
class FusionJob:
    arch: str
    # The GPU to launch on, if any.
    device: Device | None
    backward: bool
    dynamic: bool
    mode: str | None
    # `file.py:name` and the descriptions of its inputs, unless a parcel holds the function.
    target: str = ""
    inputs: tuple[str, ...] = ()


@dataclass(frozen=True)
class LimitsJob:
    device: Device


@dataclass(frozen=True)
class Unpack:
    """Open the parcel that later jobs work on. The answer is None, or why it cannot be opened."""

    path: Path
    launching: bool


@dataclass(frozen=True)
class Started:
    """What happens next is this cell's doing, or nobody's if it is None."""

    cell: int | None
    # Whether only kernels run now, so that the limit for kernels applies.
    launching: bool = False


@dataclass(frozen=True)
class Failed:
    cell: int | None
    failure: Failure
    # The CUDA context is beyond use, and the worker must be replaced.
    fatal: bool = False


@dataclass(frozen=True)
class Measured:
    cell: int
    check: Check
    timing: Timing
    launches: tuple[KernelLaunch, ...]
    codes: tuple[LoadedCode | None, ...]
    metrics: Mapping[str, float]
    work: Work | None = None
    warm_timing: Timing | None = None
    host_us: float | None = None
    limits: Limits | None = None


@dataclass(frozen=True)
class Finished:
    pass


@dataclass(frozen=True)
class Counters:
    # By each cell's slug.
    profiles: Mapping[str, Sequence[Profile]]
    why_missing: str
