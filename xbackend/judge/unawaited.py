"""Find work that a call leaves running, and that the next launch on the caller's stream would not wait for.

A spinning kernel holds the GPU during the call, so that even a short kernel cannot end in time by luck.
A marker is then queued on the caller's stream. Whatever ends after the marker has started was not awaited.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch

from xbackend.isa.formulas import WARP
from xbackend.measure.own_kernels import SPIN, keep_busy
from xbackend.profiling.trace import Activity

_LEAST_HOLD_SECONDS, _MOST_FIRST_HOLD_SECONDS = 0.0005, 0.02
# Longer than the turns of dozens of other processes on the GPU, which take about 2 ms each.
_LONG_HOLD_SECONDS, _GROWTH = 0.1, 4
# The records of two launches in a row on one stream may overlap by less than this.
_OVERLAP_NS = 1000
_MARKER_GRID = (1, 1, 1)


@dataclass(frozen=True)
class HeldCall:
    """What the records of one call show."""

    late: Sequence[Activity] = ()
    # Whether the marker and all of the call's work have records.
    is_recorded: bool = False
    # Whether all of it ran on the caller's stream, so that no luck was needed.
    is_on_one_stream: bool = False


def hold_lengths(call_seconds: float) -> Iterator[float]:
    """The seconds to hold the GPU for at each try. A busy host or a shared GPU can outlast a short hold."""
    yield (hold := min(_LEAST_HOLD_SECONDS + 2 * call_seconds, _MOST_FIRST_HOLD_SECONDS))
    while hold < _LONG_HOLD_SECONDS:
        yield (hold := hold * _GROWTH)


def call_while_held(call: Callable[[], object], hold_seconds: float) -> None:
    gpu = torch.cuda.get_device_properties(torch.cuda.current_device())
    # It leaves room for the marker's one thread, and for no ordinary block.
    with torch.cuda.stream(_holding_stream(torch.cuda.current_device())):
        threads = gpu.max_threads_per_multi_processor // 2 - WARP
        keep_busy(round(hold_seconds * 1e9), blocks=2 * gpu.multi_processor_count, threads=threads)
    # On a shared GPU, the hold only begins with this process's next turn. This launch waits for that.
    keep_busy(0, blocks=2)
    torch.cuda.current_stream().synchronize()
    call()
    keep_busy(0)


def held_call(launched: Sequence[Activity]) -> HeldCall:
    """Read the activities of `call_while_held`, which are in the order in which they started."""
    markers = [each for each in launched if each.name == SPIN and each.grid == _MARKER_GRID]
    if not markers or markers[-1].time_us is None:
        return HeldCall()
    marker, work = markers[-1], [each for each in launched if each.name != SPIN]
    return HeldCall(
        [each for each in work if each.end_ns > marker.start_ns + _OVERLAP_NS],
        all(each.time_us is not None for each in work),
        all(each.placement.stream == marker.placement.stream for each in work),
    )


@cache
def _holding_stream(device: int) -> Any:
    return torch.cuda.Stream(device)
