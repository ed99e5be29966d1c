"""Find work that a call leaves running, and that the next launch on the caller's stream would not wait for.

A waiting kernel fills the GPU during the call, and a marker is then queued on the caller's stream. So all
that is free to run starts together, and even a short kernel cannot end in time by luck. Whatever ends after
the marker has started was not awaited.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch

from xbackend.measure.own_kernels import HOLD, SPIN, hold, keep_busy
from xbackend.profiling.trace import Activity

_LEAST_HOLD_SECONDS, _MOST_FIRST_HOLD_SECONDS = 0.0005, 0.02
# Longer than the turns of dozens of other processes on the GPU, which take 1 to 2 ms each.
_LONG_HOLD_SECONDS, _GROWTH = 0.1, 4
# The records of two launches in a row on one stream may overlap by less than this.
_OVERLAP_NS = 1000


@dataclass(frozen=True)
class HeldCall:
    """What the records of one call show."""

    late: Sequence[Activity] = ()
    # Whether the marker and all of the call's work have records.
    is_recorded: bool = False
    # Whether it launched something, and all on the caller's stream, so that no luck was needed.
    is_on_one_stream: bool = False


def hold_lengths(call_seconds: float) -> Iterator[float]:
    """The seconds to hold the GPU for at each try. A busy host or a shared GPU can outlast a short hold."""
    yield (seconds := min(_LEAST_HOLD_SECONDS + 2 * call_seconds, _MOST_FIRST_HOLD_SECONDS))
    while seconds < _LONG_HOLD_SECONDS:
        yield (seconds := seconds * _GROWTH)


def call_while_held(call: Callable[[], object], hold_seconds: float) -> None:
    gpu = torch.cuda.get_device_properties(torch.cuda.current_device())
    blocks, threads = 2 * gpu.multi_processor_count, gpu.max_threads_per_multi_processor // 2
    with torch.cuda.stream(_holding_stream(torch.cuda.current_device())):
        hold(round(hold_seconds * 1e9), blocks, threads)
    call()
    keep_busy(0)


def held_call(launched: Sequence[Activity]) -> HeldCall:
    """Read the activities of `call_while_held`, which are in the order in which they started."""
    markers = [each for each in launched if each.name == SPIN]
    if not markers or markers[-1].time_us is None:
        return HeldCall()
    marker, work = markers[-1], [each for each in launched if each.name not in (HOLD, SPIN)]
    return HeldCall(
        [each for each in work if each.end_ns > marker.start_ns + _OVERLAP_NS],
        all(each.time_us is not None for each in work),
        {each.placement.stream for each in work} == {marker.placement.stream},
    )


@cache
def _holding_stream(device: int) -> Any:
    return torch.cuda.Stream(device)
