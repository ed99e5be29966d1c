"""Device time with a cold and a warm L2, and the host's cost of a call, for rivals in turn."""

import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial

import torch

from xbackend.measure.monitor import Monitor
from xbackend.measure.own_kernels import keep_busy
from xbackend.measure.sampling import Rule, Series, sample_in_turn
from xbackend.model.runs.ranking import summarise
from xbackend.model.runs.record import KernelLaunch, Timing
from xbackend.profiling.trace import Activity, LoadedCode, busy_us
from xbackend.profiling.tracer import Tracer

_L2_SIZES_TO_READ = 4
_BUSY_NANOSECONDS = 1_000_000
_RULE = Rule()
_HOST_RULE = Rule(precision=0.05, seconds=0.02, fewest=3)
_LOST_RECORDS = "CUPTI gave no record of a launch"
COLD, WARM = "cold", "warm"

# Told which call runs next, or None for none, so that a fault or a hang can be blamed on it.
Announce = Callable[[int | None], None]
Sample = tuple[float, Sequence[Activity]]


@dataclass(frozen=True)
class Rival:
    call: Callable[[], object]
    # Runs before each call, outside its time: it puts back what an in-place kernel changed.
    reset: Callable[[], object] = lambda: None
    # Runs before each cold sample, so that a call which skips its work finds no earlier result.
    poison: Callable[[], object] = lambda: None
    # Gets what each sampled call returned and launched, if that is known, and raises if it is wrong.
    review: Callable[[object, Sequence[Activity] | None], object] = lambda returned, launched: None


@dataclass(frozen=True)
class Timed:
    timing: Timing
    warm_timing: Timing | None = None
    host_us: float | None = None
    # The launches of one call, under their mangled names, and the code that each ran if it is a kernel.
    launches: tuple[KernelLaunch, ...] = ()
    codes: tuple[LoadedCode | None, ...] = ()


class _RecordsLost(Exception):
    pass


class Timer:
    def __init__(self, l2_bytes: int, tracer: Tracer | str) -> None:
        """`tracer` may instead be the reason why there is none. Times then come from CUDA events."""
        self._evicting = torch.ones(_L2_SIZES_TO_READ * l2_bytes // 4, dtype=torch.float32, device="cuda")
        self._tracer = tracer
        self._monitor = Monitor(str(torch.cuda.get_device_properties(self._evicting.device).uuid))

    def time(self, rivals: Sequence[Rival], announce: Announce = lambda _: None) -> list[Timed]:
        cold, warm = (self.device_times(rivals, l2, announce) for l2 in (COLD, WARM))
        with self._tracer.paused() if isinstance(self._tracer, Tracer) else nullcontext():
            host = sample_in_turn(self._samplers(self._on_the_host, rivals, announce), _HOST_RULE)
        announce(None)
        return [
            replace(
                when_cold,
                warm_timing=when_warm.timing,
                host_us=round(statistics.median(time_us for time_us, _ in on_host.clean), 2),
            )
            for when_cold, when_warm, on_host in zip(cold, warm, host, strict=True)
        ]

    def device_times(
        self, rivals: Sequence[Rival], l2: str, announce: Announce = lambda _: None, rule: Rule = _RULE
    ) -> list[Timed]:
        """Each rival's time on the GPU. Each must have been called once already, so that it is loaded."""
        monitor, tracer = self._monitor, self._tracer
        monitor.reasons.clear()
        others = monitor.other_processes()
        sampler = (
            partial(self._traced, tracer, l2) if isinstance(tracer, Tracer) else partial(self._by_events, l2)
        )
        try:
            series = sample_in_turn(self._samplers(sampler, rivals, announce), rule, monitor.is_throttled)
        except _RecordsLost:
            self._tracer = _LOST_RECORDS
            return self.device_times(rivals, l2, announce, rule)
        announce(None)
        clock_mhz, counts = monitor.clock_mhz(), (others, monitor.other_processes())
        conditions = partial(
            replace,
            clock_mhz=clock_mhz,
            other_processes=max((each for each in counts if each is not None), default=None),
            throttle_reasons=tuple(monitor.reasons),
            why_events=tracer if isinstance(tracer, str) else "",
        )
        timed = [
            summarise_series(own, l2, tracer.trace.code_of if isinstance(tracer, Tracer) else None)
            for own in series
        ]
        return [replace(each, timing=conditions(each.timing)) for each in timed]

    @staticmethod
    def _samplers(
        sample: Callable[[Rival], Sample], rivals: Sequence[Rival], announce: Announce
    ) -> list[Callable[[], Sample]]:
        def announced(index: int) -> Sample:
            announce(index)
            return sample(rivals[index])

        return [partial(announced, index) for index in range(len(rivals))]

    def _prepare(self, rival: Rival, l2: str) -> None:
        if l2 == WARM:
            # Another rival ran last.
            rival.reset()
            rival.call()
        rival.reset()
        if l2 == COLD:
            rival.poison()
            # By reading: a flush that writes leaves dirty lines for the timed kernel to write back.
            self._evicting.sum()

    def _traced(self, tracer: Tracer, l2: str, rival: Rival) -> Sample:
        self._prepare(rival, l2)
        torch.cuda.synchronize()
        before = tracer.take()
        returned = rival.call()
        torch.cuda.synchronize()
        activities = tracer.take()
        if (l2 == COLD and not before) or any(each.time_us is None for each in activities):
            raise _RecordsLost
        rival.review(returned, activities)
        return busy_us(activities), activities

    def _by_events(self, l2: str, rival: Rival) -> Sample:
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        self._prepare(rival, l2)
        # The GPU must still be busy when the host has launched, or the launch's cost would be timed.
        keep_busy(_BUSY_NANOSECONDS)
        start.record()
        returned = rival.call()
        end.record()
        end.synchronize()
        rival.review(returned, None)
        return float(start.elapsed_time(end)) * 1e3, ()

    def _on_the_host(self, rival: Rival) -> Sample:
        rival.reset()
        torch.cuda.synchronize()
        start = time.perf_counter()
        rival.call()
        seconds = time.perf_counter() - start
        torch.cuda.synchronize()
        return seconds * 1e6, ()


def summarise_series(
    series: Series[Sequence[Activity]], l2: str, code_of: Callable[[Activity], LoadedCode | None] | None
) -> Timed:
    """One rival's timing and launches, from its samples. `code_of` is None for samples from events."""
    kept = series.kept(_RULE)
    timing = replace(
        summarise([time_us for time_us, _ in kept], "cupti" if code_of else "events", l2),
        converged=series.is_precise(_RULE),
        throttled=len(series.throttled),
        throttled_kept=kept is not series.clean and bool(series.throttled),
    )
    # Every sample counts for the time. Launches on several streams may start in any order.
    usual = statistics.mode(_names(activities) for _, activities in kept)
    alike = [activities for _, activities in kept if _names(activities) == usual]
    launches = tuple(
        KernelLaunch(
            name=same[0].name,
            time_us=round(statistics.median(each.time_us or 0.0 for each in same), 3),
            **vars(same[0].facts),
            registers=same[0].registers,
        )
        for same in zip(*alike, strict=True)
    )
    return Timed(timing, launches=launches, codes=tuple(map(code_of, alike[0])) if code_of else ())


def _names(activities: Sequence[Activity]) -> tuple[str, ...]:
    return tuple(each.name for each in activities)
