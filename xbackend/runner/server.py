"""What a worker does with each kind of job. Each import waits until a job needs it."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

from xbackend.capture.tracer import Tracer, tracing
from xbackend.errors import XbackendError
from xbackend.runner.messages import (
    CompareJob,
    CompileJob,
    DescribeJob,
    Finished,
    FusionJob,
    LimitsJob,
    MeasureJob,
    Unpack,
    WarmUpJob,
)


class Server:
    def __init__(self, scratch: Path, parcel: Any = None, is_worker: bool = True) -> None:
        self._scratch, self._parcel, self._is_worker = scratch, parcel, is_worker
        self._stack = ExitStack()

    @cached_property
    def _tracer(self) -> Tracer | str:
        """It must start before the first kernel is loaded, or it never sees that kernel's code."""
        return self._stack.enter_context(tracing(self._scratch))

    def handle(self, job: object, send: Callable[[object], None]) -> None:
        try:
            self._handle(job, send)
        except XbackendError as error:
            send(error)

    def _handle(self, job: object, send: Callable[[object], None]) -> None:
        if isinstance(job, CompileJob):
            from xbackend.runner.compile_job import compile_cell

            send(compile_cell(job))
        elif isinstance(job, DescribeJob):
            from xbackend.runner.environment import this_environment

            send(this_environment())
        elif isinstance(job, Unpack):
            send(self._unpack(job))
        elif isinstance(job, WarmUpJob):
            from xbackend.runner.measure_job import warm_up

            _ = self._tracer
            warm_up(job)
        elif isinstance(job, MeasureJob | CompareJob):
            from xbackend.runner.measure_job import measure_rivals

            measure_rivals(job, self._parcel, self._tracer, send, may_fault=self._is_worker)
            send(Finished())
        elif isinstance(job, LimitsJob):
            from xbackend.runner.measure_job import limits_of

            send(limits_of(job.device, self._tracer))
        elif isinstance(job, FusionJob):
            tracer = self._tracer if job.device else "nothing is launched"
            from xbackend.runner.fusion_job import examine

            send(examine(job, self._parcel, tracer))

    def _unpack(self, job: Unpack) -> str | None:
        _ = self._tracer if job.launching else None
        from xbackend.runner.parcel import unpack

        try:
            self._parcel = unpack(job.path, self._stack)
        except Exception as error:
            return f"{type(error).__name__}: {error}"
        return None

    def close(self) -> None:
        self._stack.close()
