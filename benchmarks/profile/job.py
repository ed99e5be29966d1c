"""One run, in a process of its own: `python -m benchmarks.profile.job DIR KIND MODEL [SWITCHES]`."""

import fcntl
import json
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from benchmarks.profile.results import MEASURED, PLAIN, TRACED_MODELS, BenchmarkRun, PlainSteps
from xbackend.api.machine import required_gpu
from xbackend.recording.gpu_observer import GpuObserver
from xbackend.recording.on_gpu import timeline_of
from xbackend.recording.program import ScriptProgram, run_program
from xbackend.recording.stand_in.record import record_on_stand_in
from xbackend.toolchain.cards import card_for_device, card_named

SCRIPT = Path(__file__).with_name("train.py")
_WARM_UP_STEPS, _TIMED_STEPS, _PROFILED_STEPS = 3, 12, 3
_ON_THE_GPU = ("kernel", "gpu_memcpy", "gpu_memset")


@contextmanager
def until_all_are_timed(folder: Path) -> Iterator[None]:
    """Hold back what follows, since work on the host slows the launches of whoever has the next turn."""
    with (folder / "timing.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        yield
        # Not every kernel drops the shared lock while it waits, and two jobs would then wait forever.
        fcntl.flock(lock, fcntl.LOCK_UN)
        fcntl.flock(lock, fcntl.LOCK_EX)
        fcntl.flock(lock, fcntl.LOCK_UN)


def run_plain(run: BenchmarkRun, args: list[str]) -> None:
    """Time the steps with no profiler, and then their kernels with torch.profiler."""
    with until_all_are_timed(run.folder):
        import torch
        from torch.profiler import ProfilerActivity, profile

        from benchmarks.profile.train import parse, warmed_up

        with _keyed_as_when_recorded(), warmed_up(parse(args)) as step:

            def steps_us(count: int) -> list[float]:
                ends = [torch.cuda.Event(enable_timing=True) for _ in range(count + 1)]
                for each in ends:
                    step()
                    each.record()
                torch.cuda.synchronize()
                return [1e3 * before.elapsed_time(after) for before, after in pairwise(ends)]

            times_us = steps_us(_WARM_UP_STEPS + _TIMED_STEPS)[_WARM_UP_STEPS:]
            with profile(activities=[ProfilerActivity.CUDA]) as light:
                steps_us(2 * _PROFILED_STEPS - 1)
            run.save_plain(PlainSteps(statistics.median(times_us), _kernels_us(light), tuple(times_us)))
            if not run.switches and run.model in TRACED_MODELS:
                with profile(record_shapes=True, with_stack=True) as full:
                    steps_us(2)
                full.export_chrome_trace(str(run.file("full.json")))


def _kernels_us(profiler: Any) -> dict[str, float]:
    """From the later half of its steps. The GPU's clock is higher for a while after the profiler's start."""
    with tempfile.TemporaryDirectory() as folder:
        profiler.export_chrome_trace(str(file := Path(folder, "trace.json")))
        events = json.loads(file.read_bytes())["traceEvents"]
    kernels_us: dict[str, float] = defaultdict(float)
    ran = sorted((each for each in events if each.get("cat") in _ON_THE_GPU), key=lambda each: each["ts"])
    for each in ran[len(ran) // 2 :]:
        kernels_us[each["name"]] += each["dur"] / _PROFILED_STEPS
    return dict(kernels_us)


@contextmanager
def _keyed_as_when_recorded() -> Iterator[None]:
    """Let torch.compile share its cache with the recorded run, so that both launch the same kernels.

    Inductor picks kernels by timing them, and may pick others the next time. Only compiling is touched.
    """
    from xbackend.frontends.inductor.private_recording import wrapped_once_loaded
    from xbackend.recording.labels import label_node, with_places_in_key

    with (
        wrapped_once_loaded("generate_node", label_node),
        wrapped_once_loaded("cache_key", with_places_in_key),
    ):
        yield


def run_measured(run: BenchmarkRun, args: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        with until_all_are_timed(run.folder):
            device = required_gpu("measuring")
            observer = GpuObserver(_TIMED_STEPS, Path(folder))
            traced, status = run_program(ScriptProgram(SCRIPT, tuple(args)), observer)
        timeline = timeline_of(traced, device, reading_s=0.0)
    run.save_timeline(replace(timeline, exit_status=status), card_for_device(device))


def main() -> None:
    folder, kind, model, *switches = sys.argv[1:]
    run = BenchmarkRun(Path(folder), kind, model, tuple(switches))
    in_turn = [model, *switches, "--turns", folder]
    if kind == PLAIN:
        run_plain(run, in_turn)
    elif kind == MEASURED:
        run_measured(run, in_turn)
    else:
        measured = BenchmarkRun(run.folder, MEASURED, model).recorded()
        card = (measured and measured[1]) or card_named("sm_90")
        run.save_timeline(record_on_stand_in(ScriptProgram(SCRIPT, (model, *switches)), card), card)


if __name__ == "__main__":
    main()
