"""Device time with a cold L2, for rivals in turn."""

import random
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from xbackend.capture.trace import Activity, LoadedCode
from xbackend.capture.tracer import Tracer
from xbackend.model.ranking import summarise
from xbackend.model.record import KernelLaunch, Timing

_MOST_SAMPLES, _FEWEST_SAMPLES = 40, 5
_SECONDS_FOR_EACH = 0.15
_L2_SIZES_TO_READ = 4

# Told which call runs next, or None for none, so that a fault or a hang can be blamed on it.
Announce = Callable[[int | None], None]


@dataclass(frozen=True)
class Rival:
    call: Callable[[], object]
    # Runs before each call, outside its time: it puts back what an in-place kernel changed.
    reset: Callable[[], object] = lambda: None


@dataclass(frozen=True)
class Timed:
    timing: Timing
    # Under their mangled names, each with the code that it ran if it is a kernel.
    launches: tuple[KernelLaunch, ...] = ()
    codes: tuple[LoadedCode | None, ...] = ()


class Timer:
    def __init__(self, l2_bytes: int, tracer: Tracer | str) -> None:
        self._evicting = torch.ones(_L2_SIZES_TO_READ * l2_bytes // 4, dtype=torch.float32, device="cuda")
        self._tracer = tracer

    def time(self, rivals: Sequence[Rival], announce: Announce) -> list[Timed]:
        turns = self._turns(rivals, announce)
        if isinstance(self._tracer, Tracer) and (timed := self._trace(self._tracer, rivals, turns, announce)):
            return timed
        # CUPTI serves one client, so a profiler or compute-sanitizer leaves only events.
        times: list[list[float]] = [[] for _ in rivals]
        for index in turns:
            announce(index)
            times[index].append(self._time_by_events(rivals[index]))
        return [Timed(summarise(own, "events", "cold")) for own in times]

    def _flush(self) -> None:
        # By reading: a flush that writes leaves dirty lines for the timed kernel to write back.
        self._evicting.sum()

    def _turns(self, rivals: Sequence[Rival], announce: Announce) -> list[int]:
        """A shuffled order in which slow calls get fewer turns."""
        turns: list[int] = []
        for index, rival in enumerate(rivals):
            announce(index)
            rival.reset()
            start = time.perf_counter()
            rival.call()
            torch.cuda.synchronize()
            affordable = int(_SECONDS_FOR_EACH / (time.perf_counter() - start))
            turns += [index] * max(_FEWEST_SAMPLES, min(_MOST_SAMPLES, affordable))
        random.Random(0).shuffle(turns)
        return turns

    def _trace(
        self, tracer: Tracer, rivals: Sequence[Rival], turns: Sequence[int], announce: Announce
    ) -> list[Timed] | None:
        """None if CUPTI gave no record of something that was launched."""
        samples: list[list[list[Activity]]] = [[] for _ in rivals]
        for index in turns:
            announce(index)
            rivals[index].reset()
            self._flush()
            torch.cuda.synchronize()
            flush = tracer.take()
            rivals[index].call()
            torch.cuda.synchronize()
            samples[index].append(sample := tracer.take())
            if not flush or any(activity.time_us is None for activity in sample):
                return None
        announce(None)
        return [summarise_samples(own, tracer.trace.code_of) for own in samples]

    def _time_by_events(self, rival: Rival) -> float:
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        rival.reset()
        # The flushes keep the GPU busy while the host launches.
        for _ in range(4):
            self._flush()
        start.record()
        rival.call()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) * 1e3


def summarise_samples(
    samples: Sequence[Sequence[Activity]], code_of: Callable[[Activity], LoadedCode | None]
) -> Timed:
    # A sample with other launches did one-time work.
    usual = statistics.mode(map(len, samples))
    whole = [sample for sample in samples if len(sample) == usual]
    launches = tuple(
        KernelLaunch(
            name=same[0].name,
            time_us=round(statistics.median(each.time_us or 0.0 for each in same), 3),
            grid=same[0].grid,
            block=same[0].block,
            registers=same[0].registers,
            shared_bytes=same[0].shared_bytes,
        )
        for same in zip(*whole, strict=True)
    )
    totals = [sum((each.time_us or 0.0 for each in sample), 0.0) for sample in whole]
    codes = tuple(map(code_of, whole[0]))
    return Timed(summarise(totals, "cupti", "cold"), launches, codes)
