"""Compile jobs in parallel. A worker that crashes or hangs costs its own job and no other."""

import time
from collections import Counter, deque
from collections.abc import Generator, Mapping, Sequence, Sized
from dataclasses import dataclass
from multiprocessing.connection import wait
from pathlib import Path

from xbackend.model.frontend import LIBRARY
from xbackend.model.runs.record import Failure
from xbackend.workers.messages import Built, CompileJob
from xbackend.workers.process import THIS_PYTHON, Python, Worker, WorkerLost

COMPILE_SECONDS = 600.0


@dataclass
class _Slot:
    worker: Worker
    job: CompileJob
    deadline: float


def compile_worker(cache_root: Path, python: Python = THIS_PYTHON) -> Worker:
    """A worker that sees no GPU, so that a build is the same on every machine."""
    return Worker(cache_root, {"CUDA_VISIBLE_DEVICES": ""}, python=python)


def compile_all(
    jobs: Sequence[CompileJob], workers: int, python: Python = THIS_PYTHON
) -> Generator[tuple[CompileJob, Built | Failure], None, None]:
    pending: dict[str, deque[CompileJob]] = {}
    # A baseline's library headers take longest, so it starts first.
    for job in sorted(jobs, key=lambda job: job.key.backend != LIBRARY):
        pending.setdefault(job.key.backend, deque()).append(job)
    slots: list[_Slot] = []

    def assign(worker: Worker | None, last_backend: str | None) -> None:
        backend = _next_backend(pending, last_backend, Counter(slot.job.key.backend for slot in slots))
        job = pending[backend].popleft()
        if not pending[backend]:
            del pending[backend]
        worker = worker or compile_worker(job.cache.root, python)
        slots.append(_Slot(worker, job, time.monotonic() + COMPILE_SECONDS))
        worker.send(job)

    try:
        while pending or slots:
            while pending and len(slots) < workers:
                assign(None, None)
            first_due = min(slots, key=lambda slot: slot.deadline)
            ready = wait(
                [slot.worker.connection for slot in slots], max(0, first_due.deadline - time.monotonic())
            )
            slot = next((slot for slot in slots if slot.worker.connection in ready), first_due)
            try:
                outcome, alive = slot.worker.receive(0, "the compile"), True
            except WorkerLost as lost:
                outcome, alive = lost.failure, False
            slots.remove(slot)
            if alive and pending:
                assign(slot.worker, slot.job.key.backend)
            else:
                slot.worker.stop()
            yield slot.job, outcome
    finally:
        for slot in slots:
            slot.worker.stop()


def _next_backend(pending: Mapping[str, Sized], last: str | None, busy: Counter[str]) -> str:
    """The backend to compile next: the last one, since imports cost seconds, or else the most behind."""
    if last is not None and last in pending:
        return last
    return max(pending, key=lambda backend: (not busy[backend], len(pending[backend]) / (busy[backend] + 1)))
