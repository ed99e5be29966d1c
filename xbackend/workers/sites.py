"""Where cells are built and timed. This machine's processes are the default."""

import os
import tempfile
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

from xbackend.model.runs.key import CellKey
from xbackend.model.runs.record import Failure
from xbackend.toolchain.cache import Cache
from xbackend.toolchain.uses import Surroundings
from xbackend.workers.compile_pool import compile_all
from xbackend.workers.gpu import Gpu
from xbackend.workers.jobs.build_key import holding
from xbackend.workers.jobs.environment import Environment
from xbackend.workers.messages import Built, CompileJob, Counters, Measured, MeasureJob
from xbackend.workers.process import THIS_PYTHON, Python, Worker, import_path

Builds = Generator[tuple[CompileJob, Built | Failure], None, None]
Outcomes = Iterable[tuple[CellKey, Measured | Failure]]


class Measure(Protocol):
    def __call__(self, jobs: Sequence[MeasureJob]) -> Iterator[Outcomes]:
        """Each job once, on one GPU that it has to itself."""


class Site(Protocol):
    @property
    def environment(self) -> Environment: ...

    def compile(self, jobs: Sequence[CompileJob]) -> Builds:
        """Each job once, in any order, with its entry in the job's cache."""

    def timing(self, backends: Sequence[str]) -> AbstractContextManager[Measure]:
        """Entered before the compiles, so that the GPU can get ready meanwhile."""

    def profile(self, jobs: Sequence[MeasureJob]) -> Counters:
        """A ToolError says why there are none."""


@dataclass(frozen=True)
class LocalSite:
    environment: Environment
    cache: Cache
    workers: int
    kernel_seconds: float
    python: Python = THIS_PYTHON

    def compile(self, jobs: Sequence[CompileJob]) -> Builds:
        """A build that holds as this process sees things needs no worker."""
        surroundings, misses = Surroundings(os.environ, import_path().split(os.pathsep)), []
        for job in jobs:
            if entry := self.cache.lookup(job.build_key, holding(job.suite, surroundings)):
                yield job, Built(entry, cached=True)
            else:
                misses.append(job)
        yield from compile_all(misses, self.workers, self.python)

    @contextmanager
    def timing(self, backends: Sequence[str]) -> Iterator[Measure]:
        with tempfile.TemporaryDirectory(prefix="xbackend-") as scratch:
            gpu = Gpu(partial(Worker, self.cache.root, {}, Path(scratch), self.python), self.kernel_seconds)
            try:
                gpu.warm_up(backends)
                yield lambda jobs: map(gpu.measure, jobs)
            finally:
                gpu.stop()

    def profile(self, jobs: Sequence[MeasureJob]) -> Counters:
        from xbackend.workers.jobs.counters import profile_cells

        return profile_cells(jobs, self.python)
