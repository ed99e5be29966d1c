"""What `analyze` and `inspect` find."""

from dataclasses import dataclass, field

from xbackend.model.code.kernel import Kernel
from xbackend.model.code.profile import Profile
from xbackend.model.codec import STORED_AS


@dataclass(frozen=True, repr=False)
class AnalysisFindings:
    # What the file was recognised as.
    kind: str
    kernels: tuple[Kernel, ...]
    # The counters, if the file is a page of Nsight Compute.
    profiles: tuple[Profile, ...] = ()
    # What a report calls it.
    title: str = field(default="", compare=False)


@dataclass(frozen=True, repr=False)
class InspectionFindings:
    kernels: tuple[Kernel, ...]
    # The script's exit status, if a script was run.
    exit_status: int | None = None
    notes: tuple[str, ...] = ()
    # What a report calls it, and the name and text of the file that was inspected, which a page shows.
    title: str = field(default="", compare=False)
    sources: tuple[tuple[str, str], ...] = field(default=(), compare=False, metadata={STORED_AS: None})
