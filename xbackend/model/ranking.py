"""Summaries of timing samples, and when two of them differ."""

import math
import statistics
from collections.abc import Sequence

from xbackend.model.record import Record, Timing

# Samples of one process agree more closely than two processes do.
_SMALLEST_DIFFERENCE = 0.01


def summarise(samples_us: Sequence[float], method: str, l2: str) -> Timing:
    low, _, high = statistics.quantiles(samples_us, n=4) if len(samples_us) > 1 else (0.0, 0.0, 0.0)
    rounded = tuple(round(sample, 3) for sample in samples_us)
    return Timing(round(statistics.median(samples_us), 3), round(high - low, 3), rounded, method, l2)


def is_tie(first: Timing, second: Timing) -> bool:
    """A difference inside the noise is a tie."""
    noise = (first.spread_us + second.spread_us) / 2
    floor = _SMALLEST_DIFFERENCE * min(first.median_us, second.median_us)
    return abs(first.median_us - second.median_us) <= max(noise, floor)


def time_of(record: Record) -> float:
    return record.timing.median_us if record.timing else math.inf


def fastest(rivals: Sequence[Record]) -> Record | None:
    """A cell without a time, which includes any wrong result, has no rank."""
    return min(
        (each for each in rivals if each.ranked and 0 < time_of(each) < math.inf), key=time_of, default=None
    )


def ties(first: Record, second: Record) -> bool:
    return first.timing is not None and second.timing is not None and is_tie(first.timing, second.timing)
