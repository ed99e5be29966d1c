"""Which rival is sampled next, and when there are enough samples. Nothing here touches a GPU."""

import random
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from xbackend.model.runs.ranking import CLOCK_STEP_US, median_interval

T = TypeVar("T")


@dataclass(frozen=True)
class Rule:
    """When to stop sampling a rival."""

    # Half the width of the median's 95% interval, as a share of the median.
    precision: float = 0.0025
    seconds: float = 0.25
    # The number of samples that are taken even when the seconds are spent.
    fewest: int = 5
    # The number of samples from which the interval is trusted.
    enough: int = 16


@dataclass
class Series(Generic[T]):
    clean: list[tuple[float, T]] = field(default_factory=list)
    throttled: list[tuple[float, T]] = field(default_factory=list)
    seconds: float = 0.0

    def kept(self, rule: Rule) -> list[tuple[float, T]]:
        """The samples that count. Throttled ones do when too few are clean, as at a constant power cap."""
        return self.clean if len(self.clean) >= rule.fewest else [*self.clean, *self.throttled]

    def is_precise(self, rule: Rule) -> bool:
        if len(self.clean) < rule.enough:
            return False
        times = [time_us for time_us, _ in self.clean]
        low, high = median_interval(times)
        return (high - low) / 2 <= max(rule.precision * statistics.median(times), CLOCK_STEP_US)

    def is_spent(self, rule: Rule) -> bool:
        return self.seconds >= rule.seconds and len(self.clean) + len(self.throttled) >= rule.fewest


def sample_in_turn(
    rivals: Sequence[Callable[[], tuple[float, T]]],
    rule: Rule,
    is_throttled: Callable[[], bool] = lambda: False,
    clock: Callable[[], float] = time.perf_counter,
) -> list[Series[T]]:
    """Each rival's samples, taken in shuffled rounds.

    A rival that is already precise goes on with the others, so that all see the GPU in the same state.
    """
    series: list[Series[T]] = [Series() for _ in rivals]
    shuffler, was_throttled = random.Random(0), is_throttled()
    while True:
        due = [index for index, own in enumerate(series) if not own.is_spent(rule)]
        if all(series[index].is_precise(rule) for index in due):
            return series
        shuffler.shuffle(due)
        samples = {}
        for index in due:
            start = clock()
            samples[index] = rivals[index]()
            series[index].seconds += clock() - start
        # A round counts as throttled if the GPU was at either end of it.
        affected, was_throttled = was_throttled, is_throttled()
        for index, sample in samples.items():
            (series[index].throttled if affected or was_throttled else series[index].clean).append(sample)
