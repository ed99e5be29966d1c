"""The targets, from predicted and measured times. Nothing here simulates or prints."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from benchmarks.targets import Target
from benchmarks.times.plan import Measurement, Role
from benchmarks.times.predictions import Prediction

K = TypeVar("K", bound=Hashable)
_NEAR_THE_BEST, _SAVING_FACTOR, _SMALL_GAIN = 1.1, 1.5, 0.02
# The counters miss the writes that are still in L2 at the end, which only large launches outweigh.
_MANY_BYTES = 128 << 20


@dataclass(frozen=True)
class Outcome:
    """A launch that was timed."""

    title: str
    frontend: str
    role: Role
    measured: Measurement
    prediction: Prediction

    @property
    def time_us(self) -> float:
        return self.measured.time_us or 0.0

    @property
    def error(self) -> float:
        """A launch with no prediction counts as wholly missed."""
        predicted = self.prediction.predicted
        return predicted.time_us / self.time_us - 1 if predicted else -1.0

    @property
    def is_in_band(self) -> bool:
        predicted = self.prediction.predicted
        return bool(predicted and predicted.band_us[0] <= self.time_us <= predicted.band_us[1])


def grouped(outcomes: Iterable[Outcome], key: Callable[[Outcome], K]) -> dict[K, list[Outcome]]:
    groups = defaultdict(list)
    for each in outcomes:
        groups[key(each)].append(each)
    return dict(groups)


def percent(values: Iterable[float]) -> float:
    """The mean of their sizes; 0 for none."""
    return 100 * statistics.fmean([abs(each) for each in values] or [0])


def rivals(outcomes: Iterable[Outcome]) -> list[list[Outcome]]:
    return [group for group in grouped(outcomes, lambda each: each.role.group).values() if len(group) > 1]


def regret(group: Sequence[Outcome]) -> float:
    """The measured time of the predicted best, over the best. Of equal predictions the slowest counts."""
    times = (each.prediction.predicted for each in group)
    ranks = [(t.time_us if t else float("inf"), -each.time_us) for t, each in zip(times, group, strict=True)]
    return -min(ranks)[1] / min(each.time_us for each in group)


def time_targets(outcomes: Sequence[Outcome], is_calibrated: bool) -> list[Target]:
    """A card from published figures is held only to the looser target for the mean."""
    errors, groups = [abs(each.error) for each in outcomes], rivals(outcomes)
    unbounded = 0 if is_calibrated else float("inf")
    roofline = percent(each.prediction.roofline_us / each.time_us - 1 for each in outcomes)
    near = percent(regret(group) <= _NEAR_THE_BEST for group in groups)
    return [
        Target("launches", len(outcomes), low=200),
        Target(
            "launches with no prediction or a false alarm",
            sum(bool(o.prediction.problem) for o in outcomes),
            high=0,
        ),
        Target("% mean error", percent(errors), high=12 if is_calibrated else 20),
        Target("% median error", 100 * statistics.median(errors), high=8 + unbounded),
        Target("% mean error of a plain roofline, for comparison", roofline),
        Target("% inside their band", percent(each.is_in_band for each in outcomes), low=80),
        Target(
            f"% of {len(groups)} groups whose predicted best is within 10% of the best",
            near,
            90 if is_calibrated else 0,
        ),
        *_traffic_targets(outcomes),
    ]


def _traffic_targets(outcomes: Sequence[Outcome]) -> Iterator[Target]:
    errors = [
        abs(predicted.dram_bytes / counted - 1)
        for each in outcomes
        if (predicted := each.prediction.predicted)
        and (counted := each.measured.dram_bytes or 0) > _MANY_BYTES
    ]
    if errors:
        launches = f"the DRAM bytes of the {len(errors)} launches that move over {_MANY_BYTES >> 20} MiB"
        yield Target(f"% median error of {launches}", 100 * statistics.median(errors))
        yield Target("% mean error of those", percent(errors))


@dataclass(frozen=True)
class PairOutcome:
    faulty: Outcome
    fixed: Outcome

    @property
    def saved_us(self) -> float:
        return self.faulty.time_us - self.fixed.time_us

    @property
    def priced_us(self) -> float | None:
        """None if the hazard was not found, or has no price."""
        own = (us for rule, us in self.faulty.prediction.savings_us if rule == self.faulty.role.kind)
        return next(own, None)

    @property
    def gains_little(self) -> bool:
        return self.saved_us < _SMALL_GAIN * self.faulty.time_us

    @property
    def is_right(self) -> bool:
        """A gain inside the noise has no ratio. Its price is right if that is under 2% too."""
        predicted, priced_us = self.faulty.prediction.predicted, self.priced_us
        if not predicted or priced_us is None:
            return False
        if self.gains_little:
            return priced_us < _SMALL_GAIN * predicted.time_us
        return 1 / _SAVING_FACTOR <= priced_us / self.saved_us <= _SAVING_FACTOR

    @property
    def misleads(self) -> bool:
        return self.gains_little and self.faulty.prediction.leading == self.faulty.role.kind


def pair_targets(pairs: Sequence[PairOutcome]) -> list[Target]:
    real = [each for each in pairs if not each.gains_little]
    return [
        Target("pairs", len(pairs), low=30),
        Target("% of savings right within a factor of 1.5", percent(each.is_right for each in pairs), low=80),
        Target(f"% of the {len(real)} that gain 2% or more", percent(each.is_right for each in real), low=80),
        Target("fixes that gain under 2% and lead the list", sum(each.misleads for each in pairs), high=0),
    ]
