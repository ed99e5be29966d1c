"""What a worker does with each kind of job. Each import waits until a job needs it."""

import os
import signal
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from xbackend.errors import XbackendError
from xbackend.profiling.tracer import Tracer, tracing
from xbackend.workers.messages import (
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
            from xbackend.workers.jobs.compile import compile_cell

            send(compile_cell(job))
        elif isinstance(job, DescribeJob):
            from xbackend.workers.jobs.environment import this_environment

            send(this_environment())
        elif isinstance(job, Unpack):
            send(self._unpack(job))
        elif isinstance(job, WarmUpJob):
            from xbackend.workers.jobs.measure import warm_up

            _ = self._tracer
            warm_up(job)
        elif isinstance(job, MeasureJob | CompareJob):
            from xbackend.workers.jobs.measure import measure_rivals

            measure_rivals(job, self._parcel, self._tracer, send, may_fault=self._is_worker)
            send(Finished())
        elif isinstance(job, LimitsJob):
            from xbackend.workers.jobs.measure import limits_of

            send(limits_of(job.device, self._tracer))
        elif isinstance(job, FusionJob):
            tracer = self._tracer if job.device else "nothing is launched"
            from xbackend.fusing.examine import examine

            send(examine(job, self._parcel, tracer))

    def _unpack(self, job: Unpack) -> str | None:
        _ = self._tracer if job.launching else None
        from xbackend.workers.parcel import unpack

        try:
            self._parcel = unpack(job.path, self._stack)
        except Exception as error:
            return f"{type(error).__name__}: {error}"
        return None

    def close(self) -> None:
        self._stack.close()


def _end_with_the_run(channel: int) -> None:
    """Standard input closes when the run dies, however it dies; then end this whole process group.

    A process watches it, since a thread would wait for the GIL, which a stuck call may hold.
    """
    if os.fork() == 0:
        os.close(channel)
        os.read(0, 1)
        os.killpg(0, signal.SIGKILL)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)


def main(channel: int, scratch: Path) -> None:
    _end_with_the_run(channel)
    os.set_inheritable(channel, False)
    connection: Connection[Any, Any] = Connection(channel)
    server = Server(scratch)
    while True:
        server.handle(connection.recv(), connection.send)


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]))
