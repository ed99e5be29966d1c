"""Run one call, and see what it put on the GPU."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch

from xbackend.isa.formulas import WARP
from xbackend.measure.own_kernels import SPIN, keep_busy
from xbackend.profiling.trace import KERNEL, Activity
from xbackend.profiling.tracer import Tracer

# Called with whether only kernels run next, with no compiling. That decides the time limit.
Announce = Callable[[bool], None]
# A kernel's name and grid.
Signature = tuple[str, tuple[int, ...]]

_LEAST_HOLD_SECONDS, _MOST_HOLD_SECONDS = 0.0005, 0.02
# The records of two launches in a row on one stream may overlap by less than this.
_OVERLAP_NS = 1000


def signatures(launched: Iterable[Activity] | None) -> frozenset[Signature]:
    return frozenset((each.name, each.grid) for each in launched or () if each.kind == KERNEL)


@dataclass(frozen=True)
class Observed:
    returned: object
    # None where there is no tracer.
    launched: Sequence[Activity] | None
    # From the start of the call until the GPU had finished.
    seconds: float

    @property
    def names(self) -> frozenset[str]:
        return frozenset(name for name, _ in signatures(self.launched))


class Observer:
    def __init__(self, device: str, tracer: Tracer | None) -> None:
        self.device, self._tracer = device, tracer
        self.synchronize: Callable[[], None] = torch.get_device_module(device).synchronize

    def observe(
        self, call: Callable[[], object], announce: Announce = lambda _: None, may_compile: bool = True
    ) -> Observed:
        self._take_activities()
        announce(not may_compile)
        start = time.perf_counter()
        returned = call()
        announce(True)
        self.synchronize()
        seconds = time.perf_counter() - start
        announce(False)
        return Observed(returned, self._take_activities(), seconds)

    def _take_activities(self) -> Sequence[Activity] | None:
        self.synchronize()
        return self._tracer.take() if self._tracer else None

    def unawaited(self, call: Callable[[], object], seconds: float, announce: Announce) -> list[Activity]:
        """What the call left running that the next launch on the caller's stream would not wait for.

        A spinning kernel holds the GPU meanwhile, so that even a short kernel cannot end in time by luck.
        `seconds` is how long a call usually takes.
        """
        if self._tracer is None:
            return []
        gpu = torch.cuda.get_device_properties(torch.cuda.current_device())
        hold = min(_LEAST_HOLD_SECONDS + 2 * seconds, _MOST_HOLD_SECONDS)

        def held() -> None:
            # It leaves room for the one thread that marks the call's end, and for no ordinary block.
            with torch.cuda.stream(self._side_stream):
                threads = gpu.max_threads_per_multi_processor // 2 - WARP
                keep_busy(round(hold * 1e9), blocks=2 * gpu.multi_processor_count, threads=threads)
            call()
            keep_busy(0)

        launched = self.observe(held, announce, may_compile=False).launched or ()
        ours = [each for each in launched if each.name == SPIN and each.grid == (1, 1, 1)]
        mark = ours[-1].start_ns if ours else 0
        return [each for each in launched if mark and each.name != SPIN and each.end_ns > mark + _OVERLAP_NS]

    @cached_property
    def _side_stream(self) -> Any:
        return torch.cuda.Stream()
