"""Compile jobs in parallel. A worker that crashes or hangs costs its own job and no other."""

import time
from collections import Counter
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from multiprocessing.connection import wait

from xbackend.model.key import LIBRARY
from xbackend.model.record import Failure
from xbackend.runner.messages import Compiled, CompileJob
from xbackend.runner.worker import Worker, WorkerLost

COMPILE_SECONDS = 600.0


@dataclass
class _Slot:
    worker: Worker
    job: CompileJob
    deadline: float


def compile_all(
    jobs: Sequence[CompileJob], workers: int
) -> Generator[tuple[CompileJob, Compiled | Failure], None, None]:
    # A baseline's library headers take longest, so it starts first.
    pending = sorted(jobs, key=lambda job: job.key.backend != LIBRARY)
    slots: list[_Slot] = []

    def assign(worker: Worker | None, last_backend: str | None) -> None:
        job = _next_job(pending, last_backend, Counter(slot.job.key.backend for slot in slots))
        pending.remove(job)
        # Hiding the GPU makes a build the same on every machine.
        worker = worker or Worker(job.cache.root, {"CUDA_VISIBLE_DEVICES": ""})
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


def _next_job(pending: Sequence[CompileJob], last_backend: str | None, busy: Counter[str]) -> CompileJob:
    """Importing a frontend costs seconds, so a worker stays with its own, then helps where most is left."""
    waiting = Counter(job.key.backend for job in pending)
    if last_backend not in waiting:
        last_backend = max(
            waiting, key=lambda backend: (not busy[backend], waiting[backend] / (busy[backend] + 1))
        )
    return next(job for job in pending if job.key.backend == last_backend)
