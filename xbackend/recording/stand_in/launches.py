"""What is launched on the stand-in, in order: operations, kernels whose code is known, and CUDA graphs."""

import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from xbackend.frontends.host_memory import LaunchMemory
from xbackend.frontends.stand_in import Launched, StandInGpu

# An autotuner's candidates take a compile and a trial each.
MOST_CANDIDATES = 6


@dataclass(eq=False)
class DistinctLaunch:
    """One kernel with one grid and one set of sizes, however often it is launched."""

    name: str
    # Launches it on a stand-in of its own, which has then set a trial aside, and returns that stand-in.
    # An autotuner that has yet to choose may stop at a candidate that beats the given microseconds.
    launch_apart: Callable[[float], StandInGpu]
    # Unknown for a kernel that is not compiled yet.
    grid: tuple[int, ...] = ()
    block: tuple[int, ...] = ()


@dataclass
class LaunchLog:
    # The number of launches so far, which is the recorder's mark.
    count: int = 0
    # By their marks: the kernels, and the marks between which each replayed graph was captured.
    kernels: dict[int, DistinctLaunch] = field(default_factory=dict)
    replays: dict[int, tuple[int, int]] = field(default_factory=dict)
    _distinct: dict[Hashable, DistinctLaunch] = field(default_factory=dict)
    _captures: weakref.WeakKeyDictionary[Any, tuple[int, int]] = field(
        default_factory=weakref.WeakKeyDictionary
    )

    def add_kernel(self, key: Hashable, describe: Callable[[], DistinctLaunch]) -> None:
        if key not in self._distinct:
            self._distinct[key] = describe()
        self.count += 1
        self.kernels[self.count] = self._distinct[key]

    def begin_capture(self, begin: Callable[..., Any], graph: Any, /, *args: Any, **keywords: Any) -> None:
        begin(graph, *args, **keywords)
        self._captures[graph] = self.count, self.count

    def end_capture(self, end: Callable[..., Any], graph: Any, /) -> None:
        if graph in self._captures:
            self._captures[graph] = self._captures[graph][0], self.count
        end(graph)

    def replay(self, replay: Callable[..., Any], graph: Any, /) -> None:
        replay(graph)
        self.count += 1
        self.replays[self.count] = self._captures[graph]


@dataclass
class LoggingGpu(StandInGpu):
    """Takes the launches of the program's own kernels, and runs none."""

    log: LaunchLog = field(default_factory=LaunchLog)

    def launch(self, launched: Launched, memory: LaunchMemory) -> None:
        def describe() -> DistinctLaunch:
            apart = StandInGpu(self.arch, self.card, executes=False)
            apart.launch(launched, memory)
            return DistinctLaunch(launched.kernel, lambda enough_us: apart, sizes.grid, sizes.block)

        sizes = launched.configuration
        self.log.add_kernel((launched.kernel, launched.cubin, sizes, launched.integers), describe)
        memory.release()
