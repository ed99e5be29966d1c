"""What `analyze` finds in a file."""

from dataclasses import dataclass

from xbackend.model.shape import Shape
from xbackend.model.verdict import Verdict


@dataclass(frozen=True)
class KernelReading:
    name: str
    arch: str | None
    shape: Shape
    verdict: Verdict | None = None


@dataclass(frozen=True)
class Analysis:
    kind: str
    kernels: tuple[KernelReading, ...]

    @property
    def holds(self) -> bool:
        """Whether every kernel that was graded is stable or locally stable."""
        return all(kernel.verdict.grade.holds for kernel in self.kernels if kernel.verdict)
