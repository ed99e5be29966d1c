"""The idle time before each event of a step."""

import statistics
from collections.abc import Sequence

from xbackend.model.steps.timeline import RecordedStep

# The GPU leaves this much between two kernels even when both are queued.
_USUAL_GAP_US = 2.0
# After a kernel that lasts longer than a launch takes, a gap up to this long is not the host's either.
_LONG_KERNEL_US, _WIDEST_USUAL_GAP_US = 30.0, 6.0
_MOST_COMPARED = 15


def excess_gaps(step: RecordedStep) -> dict[int, float]:
    """For each event's `id`, how much longer than usual the GPU was idle before it.

    Steps repeat, so the idle end of a step counts before its first event.
    """
    events = sorted(step.events, key=lambda each: each.start_us)
    reached = step.start_us - (step.end_us - max(each.end_us for each in events))
    gaps, last_us = {}, events[-1].time_us
    for each in events:
        gap_us = each.start_us - reached
        is_usual = last_us >= _LONG_KERNEL_US and gap_us <= _WIDEST_USUAL_GAP_US
        gaps[id(each)] = 0.0 if is_usual else max(0.0, gap_us - _USUAL_GAP_US)
        reached, last_us = max(reached, each.end_us), each.time_us
    return gaps


def recurring_gaps(
    step: RecordedStep, steps: Sequence[RecordedStep], positions: Sequence[int]
) -> list[float]:
    """The gaps before the launches at these positions, as far as half of the steps like this one have them.

    A host stalls here and there for reasons of its own, such as other processes or the garbage collector.
    """
    alike = [each for each in steps if not each.set_apart and len(each.events) == len(step.events)]
    rows = []
    for each in (step, *alike[-_MOST_COMPARED:]) if positions else ():
        gaps = excess_gaps(each)
        rows.append([gaps[id(each.events[position])] for position in positions])
    return [min(own, statistics.median_high(others or [own])) for own, *others in zip(*rows, strict=True)]
