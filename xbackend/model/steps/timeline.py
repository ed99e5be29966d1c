"""What a program asked of the GPU, step by step. A trace, a run on a GPU and a stand-in all give this.

A large trace holds millions of these objects, so they have slots, and equal ones may be shared.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple, TypeAlias

from xbackend.model.code.kernel import Kernel


class Phase(StrEnum):
    FORWARD = "forward"
    BACKWARD = "backward"
    OPTIMIZER = "optimizer"


class EventKind(StrEnum):
    KERNEL = "kernel"
    MEMCPY = "memcpy"
    MEMSET = "memset"


class Basis(StrEnum):
    """Where a time comes from."""

    MEASURED = "measured"
    # The time model ran the kernel's code.
    PREDICTED = "predicted"
    # From the operation's shapes alone.
    ESTIMATED = "estimated"


@dataclass(frozen=True, slots=True)
class TensorFacts:
    """A tensor without its values."""

    # As torch spells it, such as bfloat16. Empty if it was not recorded, as for a list's members in a trace.
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None = None
    # Equal for tensors that share memory, and never used again within a step. A trace does not tell it.
    storage: int | None = None
    is_on_host: bool = False
    # Whether the host's tensor lies in pinned memory. A trace does not tell it.
    is_pinned: bool | None = None

    @property
    def elements(self) -> int:
        return math.prod(self.shape)


# An operation's argument. None also stands for one that was not recorded.
Value: TypeAlias = "TensorFacts | tuple[Value, ...] | bool | int | float | str | None"


class ModuleName(NamedTuple):
    # Its name in its parent, such as `h.3` or `attn`. A trace has only a numbered class, such as `Linear_12`.
    name: str
    class_name: str


@dataclass(frozen=True, slots=True)
class Caller:
    """The place that asked for an operation. Backward work has the place of its forward operation."""

    # The innermost line of the user's own files, as `path:line`, with its text and its function's name.
    source: str | None = None
    text: str = ""
    function: str = ""
    # The innermost line outside torch, if that lies in an installed package, such as a library of models.
    library_source: str | None = None
    # The modules whose `forward` was running, outermost first.
    modules: tuple[ModuleName, ...] = ()


@dataclass(frozen=True, slots=True, eq=False)
class Call:
    """One call of an operation. The events that it launched all hold this very object."""

    # With its namespace and without its overload, as `aten::addmm`. A Triton or Numba kernel's own name.
    name: str
    # In the order of the operator's schema, defaults included. None if no shapes were recorded.
    inputs: tuple[Value, ...] | None = None
    # A trace does not tell them.
    outputs: tuple[TensorFacts, ...] | None = None
    caller: Caller = Caller()
    phase: Phase = Phase.FORWARD
    # The operation or annotation around it, as `aten::linear` or `Optimizer.step#AdamW.step`.
    parent: "Call | None" = None
    # Whether it is a part of a graph that torch.compile made.
    is_compiled: bool = False
    # The bytes that it reads and writes, if its source knows them better than its inputs tell.
    traffic: tuple[int, int] | None = None
    # Whether it may use TF32 for float32 products. None if that is not known.
    allows_tf32: bool | None = None


@dataclass(frozen=True, slots=True)
class DeviceEvent:
    """A kernel, copy or memset. A copy is named as by torch.profiler: `Memcpy HtoD (Pageable -> Device)`."""

    kind: EventKind
    # Demangled. Empty for a library's kernel on a stand-in GPU, which is not known.
    name: str
    start_us: float
    time_us: float
    call: Call | None = None
    stream: int = 0
    grid: tuple[int, ...] = ()
    block: tuple[int, ...] = ()
    # Those of a copy or a memset.
    bytes: int | None = None
    is_in_graph: bool = False
    basis: Basis = Basis.MEASURED
    # Its position in `Timeline.kernels`, if its code is known.
    code: int | None = None
    # What the host took since the launch before, without its waits. Only a timed step on a GPU tells it:
    # under torch.profiler, the host is much slower than it otherwise is.
    host_us: float | None = None

    @property
    def end_us(self) -> float:
        return self.start_us + self.time_us


class Cause(StrEnum):
    """Why the host stopped launching."""

    # It waited for the GPU, as in `.item()`, a pageable copy or `synchronize()`.
    WAIT = "wait"
    # It fetched a batch from a DataLoader.
    LOADING = "loading"
    GRAPH_BREAK = "graph-break"
    COMPILING = "compiling"
    AUTOTUNING = "autotuning"


@dataclass(frozen=True, slots=True)
class Interruption:
    cause: Cause
    # How many of the step's events had been launched before it.
    position: int
    # The operation that waited, or one that only bears the place.
    call: Call
    # For how long the host was held, if that is known.
    time_us: float | None = None
    # Dynamo's reason for a graph break, or for compiling a function again.
    reason: str = ""
    # Whether the function that is being compiled has been compiled before.
    is_repeat: bool = False


@dataclass(frozen=True, slots=True)
class RecordedStep:
    """One step on one GPU. Steps do not overlap, and one ends no sooner than its last event does."""

    start_us: float
    end_us: float
    # In the order in which they were launched, without an autotuner's trials.
    events: tuple[DeviceEvent, ...]
    interruptions: tuple[Interruption, ...] = ()
    # Why its time is not a step's usual time, such as "warm-up". Empty if it is.
    set_apart: str = ""


@dataclass(frozen=True, kw_only=True)
class Timeline:
    # The GPU's name, as the driver or the card spells it, and its architecture. Empty if unknown.
    gpu: str
    arch: str = ""
    multiprocessors: int | None = None
    steps: tuple[RecordedStep, ...]
    # What marked the end of a step, such as "optimizer.step()". Empty if the whole recording is one step.
    step_mark: str = ""
    # False for a trace, where a caller's line is the first of its function.
    has_exact_lines: bool = True
    # The kernels whose code is known, with their predicted time and priced hazards if they have those.
    kernels: tuple[Kernel, ...] = ()
    # Each operation that has no time, and why.
    untimed: Mapping[str, str] = field(default_factory=dict)
    # What is missing or was guessed, and how to get it.
    notes: tuple[str, ...] = ()
    exit_status: int = 0
