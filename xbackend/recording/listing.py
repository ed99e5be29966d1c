"""Run a script to its end, and list its kernels with the operations that launched them at first."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from xbackend.analysis.steps.places import module_path
from xbackend.analysis.steps.tensors import shapes_text
from xbackend.model.code.kernel import LaunchingCall
from xbackend.model.runs.results import InspectionFindings
from xbackend.profiling.script import identity_of, launched_kernels
from xbackend.profiling.trace import KERNEL, Activity, Trace
from xbackend.recording.gpu_observer import GpuObserver, TracedLog
from xbackend.recording.joining import joined_trace
from xbackend.recording.log import StepLog
from xbackend.recording.program import ScriptProgram, run_program


@dataclass
class ListingObserver(GpuObserver):
    @property
    def stops(self) -> bool:
        return False

    def start(self, stack: ExitStack, tracer: Any) -> None:
        super().start(stack, tracer)
        # A record tells its launch only if it is delivered while steps are followed.
        stack.callback(self.deliver_records)

    def describe(self, is_on: bool) -> None:
        """Every launch is written down, since that tells its code."""

    def answer(self, log: StepLog, error: BaseException | None) -> TracedLog:
        """The script may go on, so nothing waits for the GPU."""
        return TracedLog(log, next(self.folder.glob(f"{os.getpid()}-*"), None))


def list_script(script: ScriptProgram, arch: str) -> InspectionFindings:
    with tempfile.TemporaryDirectory(prefix="xbackend-") as name:
        traced, status = run_program(script, ListingObserver(1, Path(name)))
        traces = {folder: Trace(folder) for folder in sorted(Path(name).iterdir())}
        activities = {trace: trace.read() for trace in traces.values()}
        kernels, notes = launched_kernels(activities, arch)
        if traced and traced.log.steps and (own := traces.get(traced.folder)):
            for key, calls in _launching_calls(traced.log, own, activities[own]):
                kernels[key] = replace(kernels[key], launched_by=calls)
    return InspectionFindings(tuple(kernels.values()), status, notes)


def _launching_calls(
    log: StepLog, trace: Trace, activities: Sequence[Activity]
) -> Iterator[tuple[tuple[str, str], tuple[LaunchingCall, ...]]]:
    """For each kernel's `identity_of`, its calls in the recorded steps, the costliest first."""
    times: dict[tuple[str, str], dict[LaunchingCall, float]] = defaultdict(lambda: defaultdict(float))
    code_of = cache(trace.code_of_function)
    recorded = [each for each in activities if 0 < each.placement.correlation <= log.steps[-1].last]
    for launch in (each for step in joined_trace(log, trace, recorded)[0] for each in step.launches):
        ran, call = launch.activity, launch.call
        if call and ran.kind == KERNEL and ran.function:
            caller = call.caller
            place = caller.source, caller.library_source, module_path(caller.modules)
            times[identity_of(code_of(ran.function))][
                LaunchingCall(call.name, shapes_text(call), call.phase.value, *place)
            ] += ran.time_us or 0.0
    for key, own in times.items():
        yield key, tuple(sorted(own, key=own.__getitem__, reverse=True))
