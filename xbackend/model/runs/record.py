"""What is stored for one cell. docs/records.md describes the format."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum

from xbackend.model.code import simulation
from xbackend.model.code.cost import PredictedTime
from xbackend.model.code.counters import LaunchCounters
from xbackend.model.code.kernel import Kernel, LaunchFacts
from xbackend.model.code.occupancy import Occupancy
from xbackend.model.code.verdict import Grade, Hazard, Verdict
from xbackend.model.frontend import frontends
from xbackend.model.runs.key import CellKey, Parameters


class Status(StrEnum):
    OK = "ok"
    COMPILED = "compiled"
    UNSUPPORTED = "unsupported"
    UNAVAILABLE = "unavailable"
    COMPILE_ERROR = "compile_error"
    LAUNCH_ERROR = "launch_error"
    ILLEGAL_ACCESS = "illegal_access"
    OUT_OF_MEMORY = "out_of_memory"
    WRONG_RESULT = "wrong_result"
    TIMEOUT = "timeout"
    CRASHED = "crashed"

    @property
    def failed(self) -> bool:
        return self not in (Status.OK, Status.COMPILED, Status.UNSUPPORTED)


class Fault(StrEnum):
    """The judge's checks. docs/judge.md says what each catches."""

    VALUES = "values"
    TYPE = "type"
    BOUNDS = "bounds"
    INPUTS = "inputs"
    STALE = "stale"
    COMPLETE = "complete"
    REPEAT = "repeat"
    ROOF = "roof"


@dataclass(frozen=True)
class Failure:
    status: Status
    # One line; `detail` holds the compiler's log or the traceback.
    cause: str
    detail: str = ""
    # Which of the judge's checks a wrong result failed.
    check: str = ""


@dataclass(frozen=True)
class Device:
    name: str
    arch: str
    multiprocessors: int
    memory_bytes: int
    l2_bytes: int
    driver: str
    # The highest clock, and the peak that follows from DRAM's clock and width. 0 if unknown.
    # They stay out of its repr, which is part of a cell's key.
    clock_mhz: int = field(default=0, compare=False, repr=False)
    dram_gb_s: int = field(default=0, compare=False, repr=False)


@dataclass(frozen=True)
class Check:
    """The distance from the reference. Each element must be within `absolute + relative * |expected|`."""

    max_abs_error: float
    relative_l2_error: float
    absolute_tolerance: float
    relative_tolerance: float
    # What a reader should know although the result passed.
    remarks: tuple[str, ...] = ()
    # Whether it is also right on `larger` and on `shifted` inputs; those that could not be tried are absent.
    extremes: Mapping[str, bool] = field(default_factory=dict)


class Outcome(StrEnum):
    VERIFIED = "verified"
    WRONG = "wrong"
    FAULT = "fault"
    NOT_SIMULATED = "not simulated"
    # The run has not come to it yet, or was stopped before.
    PENDING = "pending"


@dataclass(frozen=True)
class Verification:
    """What the simulator found of a cell that no GPU launched."""

    outcome: Outcome
    # Why it is not verified.
    cause: str = ""
    # The parameters that were lowered for it, with their small values.
    lowered: Parameters = field(default_factory=dict)
    # False if the small size compiles to other code, which was then simulated in its place.
    is_analysed_code: bool = True
    check: Check | None = None
    failed_check: str = ""
    faults: tuple[simulation.Fault, ...] = ()
    # The work of one call, for a callable of `compare` that launches kernels.
    counts: simulation.Counts | None = None


@dataclass(frozen=True)
class KernelLaunch(LaunchFacts):
    """A kernel, memset or copy that one call of the variant put on the GPU."""

    name: str
    time_us: float
    registers: int | None = None
    # Of a kernel: the code that the driver had loaded for it, or why that is not known.
    code_sha256: str | None = None
    why_no_code: str = ""
    occupancy: Occupancy | None = None


@dataclass(frozen=True)
class Timing:
    """The time for which one call keeps the device busy."""

    median_us: float
    # The interquartile range of the samples.
    spread_us: float
    samples_us: tuple[float, ...]
    method: str
    l2: str
    # Whether sampling ended on a narrow confidence interval, and not on its budget.
    converged: bool | None = None
    # Samples taken while the GPU held its clock down. They are left out, unless too few others remain.
    throttled: int = 0
    throttled_kept: bool = False
    throttle_reasons: tuple[str, ...] = ()
    # None where NVML does not tell.
    other_processes: int | None = None
    clock_mhz: int | None = None
    why_events: str = ""


@dataclass(frozen=True)
class Limits:
    """What the GPU reached. docs/limits.md says how each is measured."""

    copy_gb_s: float
    fp32_gflops: float
    # In float16.
    tensor_gflops: float
    fp64_gflops: float | None = None
    fp16_gflops: float | None = None
    tensor_tf32_gflops: float | None = None
    tensor_8bit_gflops: float | None = None
    tensor_fp64_gflops: float | None = None
    # DRAM's rates: one way, and with as many bytes read as written.
    read_gb_s: float | None = None
    write_gb_s: float | None = None
    mixed_gb_s: float | None = None
    l2_gb_s: float | None = None
    # How many of a kernel's written bytes may still be in L2 when it ends.
    l2_kept_bytes: int | None = None


@dataclass(frozen=True)
class Work:
    """The least that the computation must do. Bytes count reads and writes."""

    bytes_moved: int = 0
    flops: int = 0
    # The part of `bytes_moved` that is written.
    bytes_written: int = 0

    @property
    def intensity(self) -> float | None:
        return self.flops / self.bytes_moved if self.flops and self.bytes_moved else None


@dataclass(frozen=True)
class Effort:
    """What a variant took to write and to compile. What could not be told is None."""

    # Of the kernel's definitions and all that they use, without comments and blank lines.
    source_lines: int | None
    # The instructions in its PTX that its source spells out, such as `ldmatrix`.
    inline_ptx: tuple[str, ...] | None
    # Processor time, when it was built. A process's first compile for a backend also starts the compiler.
    compile_s: float
    is_first_compile: bool


@dataclass(frozen=True)
class Record:
    key: CellKey
    status: Status
    created: str
    versions: Mapping[str, str]
    # The cell's position in the plan, which orders tables.
    order: int = 0
    cause: str = ""
    detail: str = ""
    device: Device | None = None
    cached: bool = False
    # The variant's source files, main one first, relative to the run's folder.
    sources: tuple[str, ...] = ()
    artifacts: tuple[Kernel, ...] = ()
    launches: tuple[KernelLaunch, ...] = ()
    check: Check | None = None
    timing: Timing | None = None
    work: Work = Work()
    metrics: Mapping[str, float] = field(default_factory=dict)
    # False for a baseline that computes something else, such as a copy. It is never the winner.
    ranked: bool = True
    warm_timing: Timing | None = None
    # What one call costs the CPU, until it returns.
    host_us: float | None = None
    limits: Limits | None = None
    # From Nsight Compute, one for each kernel launch; or why there are none though they were asked for.
    profiles: tuple[LaunchCounters, ...] = ()
    why_no_profile: str = ""
    # A hash of all that its build depended on, by which a resumed run knows that it still holds.
    build: str = ""
    # The folder name of its suite, unless that is the built-in one.
    suite: str = ""
    # The judge's check that it failed. After `roof` it keeps its time, and loses its rank.
    failed_check: str = ""
    # None if a GPU launched it, if it has no code, or if the run did not simulate.
    simulated: Verification | None = None
    # The time model's answer for one call; or why it has none though one was asked for.
    predicted: PredictedTime | None = None
    why_no_prediction: str = ""
    # None if it was not built, and in records of earlier releases.
    effort: Effort | None = None

    @property
    def is_waiting(self) -> bool:
        """Whether it is compiled, and its launch or its simulation is still to come."""
        is_pending = self.simulated is not None and self.simulated.outcome is Outcome.PENDING
        return self.status is Status.COMPILED and (self.is_launchable or is_pending)

    @property
    def is_launchable(self) -> bool:
        return self.device is not None and self.device.arch == self.key.arch

    @property
    def verdict(self) -> Verdict | None:
        verdicts = [artifact.verdict for artifact in self.artifacts if artifact.verdict]
        return max(verdicts, key=lambda verdict: verdict.grade.rank, default=None)

    @property
    def grade(self) -> Grade | None:
        return self.verdict.grade if self.verdict else None

    @property
    def candidates(self) -> tuple[Kernel, ...]:
        """The kernel's autotuning candidates, if it has several and no launch has chosen among them."""
        are_builds_of_one = len(self.artifacts) > 1 and len({each.name for each in self.artifacts}) == 1
        return self.artifacts if are_builds_of_one and self.timing is None else ()

    @property
    def contenders(self) -> tuple[Kernel, ...]:
        """Its kernels, without the candidates that are predicted to lose, whose hazards cost nothing."""
        main = self.main_artifact if self.candidates else None
        best = main.predicted if main else None
        return tuple(
            each for each in self.artifacts if not (best and each.predicted) or each.predicted.ties_with(best)
        )

    @property
    def main_launch(self) -> KernelLaunch | None:
        return max(self.launches, key=lambda launch: launch.time_us, default=None)

    @property
    def main_artifact(self) -> Kernel | None:
        """The kernel that takes most of the time, the candidate that is predicted fastest, or the first."""
        if predicted := [each for each in self.candidates if each.predicted]:
            return min(predicted, key=lambda each: each.predicted.time_us if each.predicted else 0)

        def time_us(artifact: Kernel) -> float:
            return sum(each.time_us for each in self.launches if each.code_sha256 == artifact.code_sha256)

        return max(self.artifacts, key=time_us, default=None)

    def as_launched(self, kernel: Kernel) -> Kernel:
        """One of its kernels, with what the GPU reported of its launch."""
        kernel = replace(kernel, arch=kernel.arch or self.key.arch)
        seen = next((each for each in self.launches if each.code_sha256 == kernel.code_sha256), None)
        if seen is None:
            return kernel
        launch = replace(seen.facts, arguments=kernel.launch.arguments if kernel.launch else ())
        return replace(
            kernel, demangled=seen.name, launch=launch, occupancy=seen.occupancy or kernel.occupancy
        )

    @property
    def occupancy(self) -> Occupancy | None:
        launch, artifact = self.main_launch, self.main_artifact
        return (launch and launch.occupancy) or (artifact and artifact.occupancy) or None

    @property
    def predicted_cycles(self) -> tuple[float, bool] | None:
        """The cycles for one source trip of the main loop, and whether they are only a lower bound."""
        loop = artifact.shape.main_loop if (artifact := self.main_artifact) else None
        if loop is None or loop.prediction is None:
            return None
        return loop.prediction.cycles / loop.unroll, bool(loop.prediction.why_bound)

    @property
    def hazards(self) -> tuple[Hazard, ...]:
        return tuple(hazard for artifact in self.contenders for hazard in artifact.hazards)

    @property
    def bandwidth_gb_s(self) -> float | None:
        if self.timing is None or not self.timing.median_us or not self.work.bytes_moved:
            return None
        return self.work.bytes_moved / self.timing.median_us / 1e3


def environment_names(records: Iterable[Record], frontend: str = "") -> dict[str, str]:
    """A name for each environment's hash: just enough versions to tell it from the others.

    Those that matter most to `frontend` are tried first. A sole environment gets an empty name.
    """
    if own_frontend := frontends().get(frontend):
        first = list(own_frontend.main_versions)
    else:
        first = [
            name for each in frontends().values() for name in each.main_versions if name in each.packages
        ]
    facts = {
        each.key.environment: {**each.versions, "on": each.device.name if each.device else "no GPU"}
        for each in records
    }
    names = {}
    for environment, own in facts.items():
        others, told = [other for name, other in facts.items() if name != environment], []
        for name in (each for each in dict.fromkeys((*first, "torch", *own)) if each in own):
            if any(other.get(name) != own[name] for other in others):
                told.append(f"{name} {own[name]}")
                others = [other for other in others if other.get(name) == own[name]]
        names[environment] = ", ".join([*told, f"environment {environment}"] if others else told)
    return names
