"""The observer on a GPU, which steers the tracer from inside the program's process."""

import os
import shutil
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from xbackend.errors import ToolError
from xbackend.profiling.tracer import StepControls, injection_variables, tracer_library
from xbackend.recording.log import StepLog
from xbackend.recording.observer import DeviceObserver


@dataclass(frozen=True)
class TracedLog:
    log: StepLog
    # The trace of the program's own process, or None if that did not use the GPU.
    folder: Path | None
    # What leads from the log's clock to the tracer's.
    clock_offset_ns: int = 0


@dataclass
class GpuObserver(DeviceObserver):
    # Each process leaves its trace in a folder under this one.
    folder: Path
    _controls: StepControls | None = field(default=None, init=False)
    _own_trace: Path | None = field(default=None, init=False)

    @property
    def launches(self) -> bool:
        return True

    def variables(self) -> dict[str, str]:
        return injection_variables(self.folder)

    def start(self, stack: ExitStack, tracer: Any) -> None:
        if isinstance(tracer, str):
            raise ToolError(f"{tracer}; run it without another profiler")
        self._own_trace = tracer and tracer.folder
        library = os.fspath(tracer_library()) if tracer else os.environ["CUDA_INJECTION64_PATH"]
        self._controls = StepControls(library)
        stack.enter_context(self._controls.following())

    def copies(self, value: Any) -> Any:
        """With no tensor on the GPU, all are moved there. Otherwise each stays where it is."""
        from xbackend.judge.tensors import Copy, held_by

        return value if any(each.is_cuda for each in held_by(value)) else Copy(value, "cuda").value

    def mark(self) -> int:
        return self._controls.mark() if self._controls else 0

    def describe(self, is_on: bool) -> None:
        if self._controls:
            self._controls.lighten(not is_on)

    def deliver_records(self) -> None:
        """Wait for the GPU, if the program has used it, and have all its records written down."""
        if self._controls and self._controls.now_ns():
            _wait_for_the_gpu()
            self._controls.flush()

    def answer(self, log: StepLog, error: BaseException | None) -> TracedLog:
        own = f"{os.getpid()}-"
        if not (self._controls and self._controls.now_ns()):
            return TracedLog(log, next(self.folder.glob(f"{own}*"), None))
        self.deliver_records()
        if self._own_trace:
            # A worker's folder goes with the worker.
            shutil.copytree(self._own_trace, self.folder / f"{own}worker")
        offset_ns = self._controls.now_ns() - time.perf_counter_ns()
        return TracedLog(log, next(self.folder.glob(f"{own}*"), None), offset_ns)


def _wait_for_the_gpu() -> None:
    import torch

    # After a fault the GPU does nothing more, and the script has shown the error.
    with suppress(RuntimeError):
        torch.cuda.synchronize()
