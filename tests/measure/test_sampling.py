"""The stopping rule, throttling and ties, on made-up samples."""

import itertools
import random
import statistics
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from xbackend.measure.sampling import Rule, sample_in_turn
from xbackend.measure.timer import summarise_series
from xbackend.model.runs.ranking import is_tie, median_interval, summarise
from xbackend.report.runs.conditions import timing_caveats

RULE = Rule()


class Bench:
    """Its clock advances by each sample's time, and a millisecond."""

    def __init__(self, seed=0):
        self.now, self.order, self.random = 0.0, [], random.Random(seed)

    def rival(self, name, median_us, noise=0.0):
        def sample():
            time_us = (median_us() if callable(median_us) else median_us) * self.random.gauss(1, noise)
            self.now += time_us / 1e6 + 1e-3
            self.order.append(name)
            return time_us, ()

        return sample

    def timings(self, *rivals, is_throttled=lambda: False):
        series = sample_in_turn(rivals, RULE, is_throttled, lambda: self.now)
        return [summarise_series(each, "cold", None).timing for each in series]


def test_sampling_stops_on_the_interval_or_the_budget():
    bench = Bench()
    quiet, noisy, wild, slow = (
        bench.timings(bench.rival("", *case))[0]
        for case in ((100, 0.001), (100, 0.01), (100, 0.3), (70_000, 0.01))
    )
    assert [each.converged for each in (quiet, noisy, wild, slow)] == [True, True, False, False]
    assert (
        len(slow.samples_us)
        == RULE.fewest
        < len(quiet.samples_us)
        < len(noisy.samples_us)
        < len(wild.samples_us)
        < 250
    )


def test_rivals_take_turns_and_a_slow_one_costs_the_others_nothing():
    bench = Bench()
    timings = bench.timings(bench.rival("a", 10), bench.rival("b", 10, 0.02), bench.rival("slow", 70_000))
    assert (
        len(timings[0].samples_us) == len(timings[1].samples_us) > len(timings[2].samples_us) == RULE.fewest
    )
    fast = [name for name in bench.order if name != "slow"]
    assert {tuple(fast[start : start + 2]) for start in range(0, len(fast), 2)} == {("a", "b"), ("b", "a")}


def test_throttled_samples_are_left_out_and_reported():
    bench = Bench()

    def is_throttled():
        return 5 <= len(bench.order) < 12

    (timing,) = bench.timings(
        bench.rival("", lambda: 150 if is_throttled() else 100), is_throttled=is_throttled
    )
    assert (set(timing.samples_us), timing.throttled, timing.throttled_kept) == ({100}, 8, False)
    (always,) = bench.timings(bench.rival("", 150), is_throttled=lambda: True)
    assert (always.median_us, always.throttled_kept, always.converged) == (150, True, False)
    said = " ".join(
        timing_caveats(
            [replace(timing, throttle_reasons=("power cap",), other_processes=2, why_events="taken")]
        )
    )
    assert all(
        sign in said
        for sign in (
            "(power cap) during 8 samples; they are left out",
            "2 other processes",
            "events",
            "taken",
        )
    )
    assert "rest on them" in " ".join(timing_caveats([always]))


@pytest.mark.parametrize("noise", [0.002, 0.01, 0.02])
def test_a_kernel_ties_with_itself_and_two_percent_is_found(noise):
    ties = found = 0
    for seed in range(100):
        bench = Bench(seed)
        first, again, slower = bench.timings(*(bench.rival("", time, noise) for time in (100, 100, 102)))
        ties, found = ties + is_tie(first, again), found + (not is_tie(first, slower))
    assert min(ties, found) >= 95


@pytest.mark.parametrize("count", [16, 40, 200])
def test_the_interval_holds_the_true_median_of_a_skewed_distribution(count):
    generator = random.Random(count)
    intervals = [median_interval([generator.lognormvariate(0, 1) for _ in range(count)]) for _ in range(400)]
    assert 0.93 <= statistics.mean(low <= 1 <= high for low, high in intervals) < 1


@given(st.lists(st.lists(st.floats(0.1, 1e4), min_size=1, max_size=30), min_size=2, max_size=2))
def test_ties_are_symmetric_and_runs_apart_tie_more_readily(samples):
    a, b = (summarise(each, "cupti", "cold") for each in samples)
    assert is_tie(a, a) and is_tie(a, b) == is_tie(b, a) <= is_tie(a, b, interleaved=False)
    assert all(low <= high for low, high in itertools.starmap(lambda *each: median_interval(each), samples))
