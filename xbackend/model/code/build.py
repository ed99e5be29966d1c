"""What a compiler made of one kernel, before it is analysed."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from xbackend.model.code.alignment import LostVectors
from xbackend.model.code.kernel import LaunchFacts
from xbackend.model.runs.key import Parameters


@dataclass(frozen=True)
class Build:
    """The kernel called `kernel` in a cubin, with the stages before it and the launch that it is for."""

    kernel: str
    cubin: bytes
    ptx: str | None = None
    flags: tuple[str, ...] = ()
    tools: Mapping[str, str] = field(default_factory=dict)
    # The output of `ptxas -v`, which alone tells of spills.
    ptxas_log: str = ""
    ir: str | None = None
    launch: LaunchFacts = field(default_factory=LaunchFacts)
    # It is added to the cubin's static shared memory, unless `launch` states the total.
    dynamic_shared_bytes: int = 0
    # The blocks of a cluster, if the launch states them.
    cluster: tuple[int, int, int] | None = None
    # Source that a compiler wrote, and the file name under which the line information knows it.
    generated: str | None = None
    generated_file: str = ""
    # Of a user's kernel: its constants, and whether an autotuner picked this candidate.
    config: Parameters = field(default_factory=dict)
    chosen: bool = False
    # What its arguments' alignment costs it, where the frontend can tell.
    lost_vectors: LostVectors | None = None
    # Why this candidate cannot be built. It then has only its name and its constants.
    refusal: str = ""
