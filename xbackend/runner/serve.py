"""The main program of a worker process."""

import os
import signal
import sys
from multiprocessing.connection import Connection
from typing import Any

from xbackend.runner.messages import CompileJob, Finished, MeasureJob, WarmUpJob


def _end_with_the_run(channel: int) -> None:
    """Standard input closes when the run dies, however it dies; then end this whole process group.

    A process watches it, since a thread would wait for the GIL, which a stuck call may hold.
    """
    if os.fork() == 0:
        os.close(channel)
        os.read(0, 1)
        os.killpg(0, signal.SIGKILL)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)


def main(channel: int) -> None:
    _end_with_the_run(channel)
    os.set_inheritable(channel, False)
    connection: Connection[Any, Any] = Connection(channel)
    while True:
        job = connection.recv()
        if isinstance(job, CompileJob):
            from xbackend.runner.compile_job import compile_cell

            connection.send(compile_cell(job))
        elif isinstance(job, WarmUpJob):
            from xbackend.runner.measure_job import warm_up

            warm_up(job)
        elif isinstance(job, MeasureJob):
            from xbackend.runner.measure_job import measure_rivals

            measure_rivals(job, connection.send)
            connection.send(Finished())


if __name__ == "__main__":
    main(int(sys.argv[1]))
