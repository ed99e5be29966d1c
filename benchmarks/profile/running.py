"""Run what is missing, the most telling first. Runs start side by side, and take turns on the GPU."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from benchmarks.profile.changes import switches_for
from benchmarks.profile.results import MEASURED, PLAIN, PREDICTED, BenchmarkRun

COMPILED = ("--compile",)
# How many of each model's findings are tried, if there is time.
TRIED_FINDINGS = 3
# Each run would otherwise start a compiler for every core.
_COMPILE_THREADS = "4"
_ROOT = Path(__file__).parents[2]


def measure(folder: Path, models: Sequence[str], seconds: float, findings: int) -> None:
    deadline = time.monotonic() + seconds
    for runs in _rounds(folder, models, findings):
        _run_together(runs, deadline)


def predict(folder: Path, models: Sequence[str], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for switches in ((), COMPILED):
        for model in models:
            _run_together([BenchmarkRun(folder, PREDICTED, model, switches)], deadline)


def _rounds(folder: Path, models: Sequence[str], findings: int) -> Iterator[list[BenchmarkRun]]:
    def changed(rank: int) -> list[BenchmarkRun]:
        profiles = {model: BenchmarkRun(folder, MEASURED, model).profile() for model in models}
        chosen = {model: each.findings[rank : rank + 1] for model, each in profiles.items() if each}
        wanted = ((model, switches_for(finding)) for model, own in chosen.items() for finding in own)
        return [BenchmarkRun(folder, PLAIN, model, switches) for model, switches in wanted if switches]

    def both(switches: tuple[str, ...]) -> list[BenchmarkRun]:
        return [BenchmarkRun(folder, kind, model, switches) for model in models for kind in (MEASURED, PLAIN)]

    # A run that has failed, as for want of memory, gets a second try.
    for _ in range(2):
        yield both(())
        # The changed scripts warm up while the others compile. One is also profiled, for `diff`.
        first = changed(0)
        yield [*both(COMPILED), *first, *(replace(each, kind=MEASURED) for each in first[:1])]
    yield from map(changed, range(1, findings))


def _run_together(runs: Sequence[BenchmarkRun], deadline: float) -> None:
    missing = [each for each in runs if not each.result.exists()]
    if not missing or time.monotonic() >= deadline:
        return
    start, processes = time.monotonic(), [_start(each) for each in missing]
    try:
        for process in processes:
            with suppress(subprocess.TimeoutExpired):
                process.wait(min(3600.0, max(0.0, deadline - time.monotonic())))
    finally:
        for process in processes:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    for each in missing:
        outcome = "done" if each.result.exists() else f"unfinished, see {each.file('log').name}"
        print(f"{each.result.name}: {outcome} ({time.monotonic() - start:.0f} s together)", file=sys.stderr)


def _start(run: BenchmarkRun) -> "subprocess.Popen[bytes]":
    job = ("-m", "benchmarks.profile.job", str(run.folder.absolute()), run.kind, run.model, *run.switches)
    with run.file("log").open("wb") as log:
        return subprocess.Popen(
            [sys.executable, *job],
            cwd=_ROOT,
            stdout=log,
            stderr=log,
            start_new_session=True,
            env={"TORCHINDUCTOR_COMPILE_THREADS": _COMPILE_THREADS, **os.environ},
        )
