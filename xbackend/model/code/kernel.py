"""One kernel with all that is known of it, whether it came from a probe, a file or a user's code."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from xbackend.errors import UsageError, unknown_choice
from xbackend.isa.instruction import Function, KernelParameter
from xbackend.isa.resources import Resources
from xbackend.isa.sass.control import Control
from xbackend.model.code.alignment import LostVectors
from xbackend.model.code.cost import PredictedTime
from xbackend.model.code.intent import Intent
from xbackend.model.code.names import short_name
from xbackend.model.code.occupancy import Occupancy
from xbackend.model.code.shape import Shape, format_address
from xbackend.model.code.verdict import Hazard, Verdict
from xbackend.model.codec import STORED_AS
from xbackend.model.runs.key import Parameters, format_settings

STAGES = ("source", "generated", "ir", "ptx", "sass", "control")
# The file name that source lines use for the stage "generated".
GENERATED_FILE = "generated.py"


@dataclass(frozen=True, kw_only=True)
class LaunchFacts:
    """How a kernel is launched. What is not known is empty, or None."""

    grid: tuple[int, ...] = ()
    block: tuple[int, ...] = ()
    # Static and dynamic together.
    shared_bytes: int | None = None
    # For each parameter of the compiled kernel, its value if that is an integer.
    arguments: tuple[int | None, ...] = ()

    @property
    def facts(self) -> "LaunchFacts":
        """These four fields alone, without those of a subclass."""
        return LaunchFacts(
            grid=self.grid, block=self.block, shared_bytes=self.shared_bytes, arguments=self.arguments
        )


@dataclass(frozen=True)
class LaunchGroup(LaunchFacts):
    """A script's launches of one kernel with one configuration, and the arguments of the longest."""

    count: int
    # None if CUPTI gave no record of any of them.
    total_us: float | None
    median_us: float | None
    occupancy: Occupancy | None = None


@dataclass(frozen=True)
class LaunchingCall:
    """An operation of a script that launched a kernel, with its place as a profile gives it."""

    operation: str
    shapes: str
    phase: str
    source: str | None
    library_source: str | None
    module: str


@dataclass(frozen=True)
class ListingLine:
    address: int
    text: str
    source: str | None
    control: Control | None
    loop_depth: int


@dataclass(frozen=True)
class Reassembly:
    """The control: the kernel's PTX assembled by a ptxas that all rivals share. Graded, never timed."""

    ptxas: str
    # Why there is no result, such as an assembler too old for this PTX.
    error: str = ""
    code_sha256: str | None = None
    resources: Resources | None = None
    verdict: Verdict | None = None


@dataclass(frozen=True, repr=False, kw_only=True)
class Kernel:
    """A kernel's code, how it was built and launched, and what the analysis found in it."""

    # The symbol, as the code spells it, and its readable form.
    name: str = field(metadata={STORED_AS: "kernel"})
    demangled: str = ""
    arch: str | None = None
    # The frontend or library that it came from; empty if that is not known.
    origin: str = ""

    # Its constants and options, and whether an autotuner picked this candidate.
    config: Parameters = field(default_factory=dict)
    chosen: bool = False
    flags: tuple[str, ...] = ()
    tools: Mapping[str, str] = field(default_factory=dict)
    code_sha256: str | None = None
    parameters: tuple[KernelParameter, ...] | None = None
    # The launch that it was analysed for. Records of earlier releases have none.
    launch: LaunchFacts | None = None
    intent: Intent | None = None

    resources: Resources
    shape: Shape
    hazards: tuple[Hazard, ...] = ()
    verdict: Verdict | None = None
    occupancy: Occupancy | None = None
    # The predicted time of its launch, and that time by source line.
    predicted: PredictedTime | None = None
    predicted_us_by_line: Mapping[str, float] = field(default_factory=dict)
    # The analysis of its PTX, if it has both PTX and SASS.
    ptx_shape: Shape | None = None
    ptx_verdict: Verdict | None = None
    control: Reassembly | None = None
    lost_vectors: LostVectors | None = None
    # ptxas's numbered notes on it.
    ptxas_notes: tuple[str, ...] = ()
    # Every instruction, if that was asked for.
    listing: tuple[ListingLine, ...] = ()
    # A script's launches of it, by configuration.
    launches: tuple[LaunchGroup, ...] = ()
    # The operations that launched it in the script's first steps, the costliest first.
    launched_by: tuple[LaunchingCall, ...] = ()

    why_no_code: str = ""
    # The text of each source line that the code names, by `file:line`.
    quoted_lines: Mapping[str, str] = field(default_factory=dict)
    # How many columns each of those lines is indented by, if any.
    indents: Mapping[str, int] = field(default_factory=dict)
    # Where each stage is stored, relative to the run's folder.
    files: Mapping[str, str] = field(default_factory=dict)
    # Its code: the text of each stage, or else the functions as they were read from a file.
    stages: Mapping[str, str] = field(default_factory=dict, compare=False, metadata={STORED_AS: None})
    functions: tuple[Function, ...] = field(default=(), compare=False, metadata={STORED_AS: None})

    def __post_init__(self) -> None:
        object.__setattr__(self, "demangled", self.demangled or self.name)

    def stage(self, name: str) -> str:
        """The text of one stage. For a kernel that was read from a file, that is its instructions alone."""
        if name not in STAGES:
            raise unknown_choice("stage", name, STAGES)
        if name in self.stages:
            return self.stages[name]
        read = {each.language.value: each for each in self.functions}
        if function := read.get(name):
            lines = (
                f"{format_address(function.language, each.address)}  {each.op.text}"
                for each in function.instructions
            )
            return "\n".join(lines) + "\n"
        there = ", ".join((*self.stages, *read))
        reason = self.why_no_code or (
            f"it has: {there}" if there else "its code was not kept; read it alone, with kernel="
        )
        raise UsageError(f"{self.label} has no {name}; {reason}")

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
