"""What a change to some calls saves of a step, given how fast the host launches them.

The GPU can run a kernel only once the host has launched it. So faster kernels save nothing where the GPU
already waits for the host, and fewer launches can save more than their kernels' time.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from xbackend.analysis.steps.timed_calls import TimedCall
from xbackend.model.steps.timeline import Cause, RecordedStep

_Times = NDArray[np.float64]
# Between two kernels that are both queued.
_GAP_US = 1.3
# What CUPTI and the tracer add to each launch. `benchmarks.profile.launch_cost` measures it.
TRACING_US = 1.5
# No call takes the host longer than this many usual launches.
_LONGEST_CALL = 20


@dataclass(frozen=True)
class HostChange:
    """What a change leaves of some calls' launches, and what else it costs the host, in usual launches."""

    kept_share: float = 1.0
    added_launches: float = 0.0


SAME_LAUNCHES, NO_LAUNCHES = HostChange(), HostChange(0.0)


@dataclass(frozen=True)
class HostPace:
    # For each launch, the host's time without the tracer, and the GPU's.
    host_us: _Times
    device_us: _Times
    # The positions of the launches before which the host waits for the GPU.
    waits: tuple[int, ...]
    # By an event's `id`.
    positions: dict[int, int]

    @property
    def launch_us(self) -> float:
        """What the host usually takes for a launch."""
        return float(np.median(self.host_us[self.host_us > 0]))

    @property
    def tracing_us(self) -> float:
        """By how much the tracer lengthens the step."""
        traced_us = self.host_us + TRACING_US * (self.host_us > 0)
        return self._step_us(traced_us, self.device_us) - self._step_us(self.host_us, self.device_us)

    def saving_us(self, calls: Sequence[TimedCall], kernels_us: float, host: HostChange) -> float:
        """The step's saving if these calls take `kernels_us` less on the GPU."""
        events = [event for each in calls for event in each.events]
        own = [self.positions[id(each)] for each in events]
        host_us, device_us, launch_us = self.host_us.copy(), self.device_us.copy(), self.launch_us
        saved_us = kernels_us + (1 - host.kept_share) * len(own) * _GAP_US
        device_us[own] *= max(0.0, 1 - saved_us / device_us[own].sum())
        # A graph's replay costs the host the same, whatever is in it.
        launched = [self.positions[id(each)] for each in events if not each.is_in_graph]
        # A long pause before a launch is other work of the host's, which stays.
        host_us[launched] -= (1 - host.kept_share) * np.minimum(host_us[launched], _LONGEST_CALL * launch_us)
        host_us[launched] += host.added_launches * launch_us / len(own)
        return self._step_us(self.host_us, self.device_us) - self._step_us(host_us, device_us)

    def _step_us(self, host_us: _Times, device_us: _Times) -> float:
        """Steps repeat, so without a wait the slower side sets the pace. After a wait, both start level."""
        if not self.waits:
            return float(max(host_us.sum(), device_us.sum()))
        host_us, device_us = np.tile(host_us, 2), np.tile(device_us, 2)
        return sum(
            float((host_us[first:last].cumsum() + device_us[first:last][::-1].cumsum()[::-1]).max())
            for first, last in pairwise((*self.waits, self.waits[0] + len(self.host_us)))
        )


def pace_of(step: RecordedStep) -> HostPace | None:
    """None unless the host's times were measured."""
    if not any((each.host_us or 0.0) > TRACING_US for each in step.events):
        return None
    waits = (each for each in step.interruptions if each.cause is Cause.WAIT and each.time_us)
    return HostPace(
        np.array([max(0.0, (each.host_us or 0.0) - TRACING_US) for each in step.events], float),
        np.array([each.time_us + _GAP_US for each in step.events], float),
        tuple(sorted({each.position % len(step.events) for each in waits})),
        {id(each): position for position, each in enumerate(step.events)},
    )
