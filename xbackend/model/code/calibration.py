"""What one kind of GPU's instructions cost, in cycles, and where those figures come from."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Cost:
    # Until the unit takes the next instruction.
    interval: int = 1
    # Until its scoreboards are released: for its result, and for its sources.
    latency: int = 0
    read_latency: int = 0
    # For how long it holds up the warp beyond its stall count.
    hold: int = 0
    # How long before it its first two operands must have been issued, as a wide multiply needs.
    lead: int = 0


@dataclass(frozen=True)
class Calibration:
    """One GPU's fitted costs. The default has none, and so gives a lower bound on any architecture."""

    arch: str = ""
    gpu: str = ""
    created: str = ""
    versions: Mapping[str, str] = field(default_factory=dict)
    costs: Mapping[str, Cost] = field(default_factory=dict)
    # From a taken branch to its target, and from there to the next line of the instruction cache.
    branch: int = 0
    next_line: int = 0
    # A loop of more instructions than the nearest cache holds pays `refill` on each trip.
    cached_instructions: int = 0
    refill: int = 0
    longest_loop: int = 0
    # For each further pass that a bank conflict takes through shared memory.
    conflict: int = 0
    # A result is forwarded for so long after its producer's issue. In the last cycle, only if it is alone.
    forwarding: int = 5
    # Each probe's measured cycles a trip, and how far the fitted model is from them.
    probes: Mapping[str, float] = field(default_factory=dict)
    mean_error: float = 0.0
    worst_error: float = 0.0
