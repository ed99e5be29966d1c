"""Device time with a cold L2, for rivals in turn."""

import json
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from xbackend.model.ranking import summarise
from xbackend.model.record import KernelLaunch, Timing

_MOST_SAMPLES, _FEWEST_SAMPLES = 40, 5
_SECONDS_FOR_EACH = 0.15
_DEVICE_ACTIVITIES = ("kernel", "gpu_memset", "gpu_memcpy")
_L2_SIZES_TO_READ = 4

Call = Callable[[], object]
# Told which call runs next, or None for none, so that a fault or a hang can be blamed on it.
Announce = Callable[[int | None], None]


@dataclass(frozen=True)
class Timed:
    timing: Timing
    launches: tuple[KernelLaunch, ...]


class Timer:
    def __init__(self, l2_bytes: int) -> None:
        self._evicting = torch.ones(_L2_SIZES_TO_READ * l2_bytes // 4, device="cuda")
        self._flush_stream = torch.cuda.Stream()
        self._marker = torch.zeros(2, 1, device="cuda")

    def time(self, calls: Sequence[Call], announce: Announce) -> list[Timed]:
        turns = self._turns(calls, announce)
        if samples := self._trace(calls, turns, announce):
            return [
                _summarise_trace(
                    [sample for turn, sample in zip(turns, samples, strict=True) if turn == index]
                )
                for index in range(len(calls))
            ]
        # CUPTI serves one client, so a profiler or compute-sanitizer leaves only events.
        times: list[list[float]] = [[] for _ in calls]
        for index in turns:
            announce(index)
            times[index].append(self._time_by_events(calls[index]))
        return [Timed(summarise(own, "events", "cold"), ()) for own in times]

    def _flush(self) -> None:
        # By reading: a flush that writes leaves dirty lines for the timed kernel to write back.
        self._evicting.sum()

    def _turns(self, calls: Sequence[Call], announce: Announce) -> list[int]:
        """A shuffled order in which slow calls get fewer turns."""
        turns: list[int] = []
        for index, call in enumerate(calls):
            announce(index)
            start = time.perf_counter()
            call()
            torch.cuda.synchronize()
            affordable = int(_SECONDS_FOR_EACH / (time.perf_counter() - start))
            turns += [index] * max(_FEWEST_SAMPLES, min(_MOST_SAMPLES, affordable))
        random.Random(0).shuffle(turns)
        return turns

    def _trace(
        self, calls: Sequence[Call], turns: Sequence[int], announce: Announce
    ) -> list[list[dict[str, Any]]] | None:
        """CUPTI's records for each turn; None if it gave none or lost some."""

        def separate(marked: bool = False) -> None:
            with torch.cuda.stream(self._flush_stream):
                if marked:
                    self._marker[0].copy_(self._marker[1])
                self._flush()
            torch.cuda.synchronize()

        announce(None)
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            # Records at the very edges of a trace can be dropped, so spare flushes stand there.
            for _ in range(10):
                separate()
            for index in turns:
                announce(index)
                separate(marked=True)
                calls[index]()
                torch.cuda.synchronize()
            announce(None)
            for _ in range(10):
                separate()
        with tempfile.TemporaryDirectory() as folder:
            trace = Path(folder, "trace.json")
            profile.export_chrome_trace(str(trace))
            events = json.loads(trace.read_bytes())["traceEvents"]
        return split_trace(events, len(turns))

    def _time_by_events(self, call: Call) -> float:
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        # The flushes keep the GPU busy while the host launches.
        for _ in range(4):
            self._flush()
        start.record()
        call()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) * 1e3


def split_trace(events: Sequence[dict[str, Any]], turns: int) -> list[list[dict[str, Any]]] | None:
    """The first record names the flush stream, and each copy on that stream opens a turn."""
    records = sorted((e for e in events if e.get("cat") in _DEVICE_ACTIVITIES), key=lambda e: e["ts"])
    samples: list[list[dict[str, Any]]] = []
    for record in records:
        if record["args"]["stream"] != records[0]["args"]["stream"]:
            if not samples:
                return None
            samples[-1].append(record)
        elif record["cat"] == "gpu_memcpy":
            samples.append([])
    return samples if len(samples) == turns else None


def _summarise_trace(samples: Sequence[Sequence[dict[str, Any]]]) -> Timed:
    # A sample with another number of launches lost a record, or did one-time work.
    usual = statistics.mode(map(len, samples))
    whole = [sample for sample in samples if len(sample) == usual]
    launches = tuple(
        KernelLaunch(
            name=same[0]["name"],
            time_us=round(statistics.median(record["dur"] for record in same), 3),
            grid=tuple(same[0]["args"].get("grid", ())),
            block=tuple(same[0]["args"].get("block", ())),
            registers=same[0]["args"].get("registers per thread"),
            shared_bytes=same[0]["args"].get("shared memory"),
        )
        for same in zip(*whole, strict=True)
    )
    totals = [float(sum(record["dur"] for record in sample)) for sample in whole]
    return Timed(summarise(totals, "cupti", "cold"), launches)
