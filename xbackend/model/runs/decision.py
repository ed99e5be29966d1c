"""Which way of writing a probe keeps its shape, in each frontend."""

from dataclasses import dataclass

from xbackend.model.code.cost import PredictedTime
from xbackend.model.code.verdict import Grade


@dataclass(frozen=True)
class Break:
    """Cells that lose their shape in the same way."""

    grade: Grade
    # "frontend" or "ptxas", if the PTX tells.
    stage: str | None
    # As in "from depth=16" or "on sm_100".
    where: tuple[str, ...]
    # The first such cell, and its verdict's reason.
    cell: str
    reason: str
    cells: int


@dataclass(frozen=True)
class Unrolling:
    """Unrolling that a compiler added. It lowers no grade, but adds code and removes loop overhead."""

    stage: str
    least: int
    most: int
    where: tuple[str, ...]


@dataclass(frozen=True)
class Correctness:
    verified: int
    wrong: int
    not_launched: int
    # Did not compile, or crashed.
    failed: int
    # Those of `not_launched` that are right in the simulator.
    simulated: int = 0


@dataclass(frozen=True)
class Form:
    """One variant in one frontend, on the six criteria."""

    backend: str
    variant: str
    # The versions that tell its environment from the others; empty if there is only one.
    compilers: str
    correctness: Correctness
    # Shape stability and dependency preservation: of the cells graded, those that keep each.
    graded: int
    keep_shape: int
    keep_dependencies: int
    # Register pressure: the least and the most, and the most bytes spilled.
    registers: tuple[int, int] | None
    spill_bytes: int
    # Transform risk: the axes along which the shape comes or goes.
    sensitive_to: tuple[str, ...]
    # The cost of validating: the most instructions (in loops, if the intent is loops), and the most loops.
    instructions_to_read: int
    loops_to_read: int
    breaks: tuple[Break, ...]
    unrolling: tuple[Unrolling, ...]
    # Whether it keeps its shape and its result in every cell that has the default options, and in all.
    holds_by_default: bool
    holds_everywhere: bool
    # Why cells are missing, such as an option that the frontend has no switch for.
    not_tried: tuple[str, ...]
    # At the centre of the sweep, with a GPU.
    time_us: float | None
    # At the centre too. If nothing was timed, also against the best of all forms there; 1 inside the band.
    predicted: PredictedTime | None = None
    predicted_relative_time: float | None = None


@dataclass(frozen=True)
class Choice:
    """The cheapest variants of one frontend that hold. A probe lists its variants from the plainest on."""

    backend: str
    compilers: str
    by_default: str | None
    under_every_option: str | None
    # The one that keeps its shape in the most cells, if none holds by default.
    closest: str | None
