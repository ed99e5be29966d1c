"""Summaries of timing samples, and when two of them differ."""

import statistics
from collections.abc import Sequence

from xbackend.model.record import Timing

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
