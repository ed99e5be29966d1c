"""Run one call, and see what it put on the GPU."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import torch

from xbackend.profiling.trace import KERNEL, Activity
from xbackend.profiling.tracer import Tracer

# Called with whether only kernels run next, with no compiling. That decides the time limit.
Announce = Callable[[bool], None]
# A kernel's name and grid.
Signature = tuple[str, tuple[int, ...]]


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

    @property
    def sees_launches(self) -> bool:
        return self._tracer is not None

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
