"""What `analyze` finds in a file."""

from dataclasses import dataclass

from xbackend.isa.resources import Resources
from xbackend.isa.sass.control import Control
from xbackend.model.code.occupancy import Occupancy
from xbackend.model.code.profile import Profile
from xbackend.model.code.shape import Shape
from xbackend.model.code.verdict import Hazard, Verdict


@dataclass(frozen=True)
class ListingLine:
    address: int
    text: str
    source: str | None
    control: Control | None
    loop_depth: int


@dataclass(frozen=True)
class KernelReading:
    # As the file spells it.
    name: str
    demangled: str
    arch: str | None
    resources: Resources
    shape: Shape
    hazards: tuple[Hazard, ...]
    verdict: Verdict | None = None
    # Where the file holds the kernel's PTX as well as its SASS.
    ptx_shape: Shape | None = None
    listing: tuple[ListingLine, ...] = ()
    # Where the block's size is known.
    occupancy: Occupancy | None = None
    # ptxas's numbered notes on it, where the file is its log.
    ptxas_notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Analysis:
    # What the file was recognised as.
    kind: str
    kernels: tuple[KernelReading, ...]
    # Of an Nsight Compute page.
    profiles: tuple[Profile, ...] = ()

    @property
    def holds(self) -> bool:
        """Whether every kernel that was graded is stable or locally stable."""
        return all(kernel.verdict.grade.holds for kernel in self.kernels if kernel.verdict)
