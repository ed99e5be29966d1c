"""Figures from a kernel's own clock."""

import statistics
from collections.abc import Callable

from xbackend.suite import Named

WARP = 32
SAMPLES = 5


def cycles_per_trip(p: Named, execute: Callable[..., Named]) -> float:
    """The slope between two trip counts cancels the clock reads and the way into the loop.

    Where each warp reads its own clock, the slowest counts.
    """
    short, long = (
        statistics.median(int(execute(trips=trips).cycles.max()) for _ in range(SAMPLES))
        for trips in (p.trips, 2 * p.trips)
    )
    return (long - short) / p.trips
