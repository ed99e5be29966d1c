"""Record a program's steps on a GPU.

The first steps are *described*: the recorder is on, and marks tie each call to its launches. Later steps are
*timed* with the recorder off, and take their calls from the last described one.
"""

import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from xbackend.errors import UsageError, UserCodeError
from xbackend.model.card import Card
from xbackend.model.code.kernel import Kernel
from xbackend.model.code.names import is_written_by_hand
from xbackend.model.runs.record import Device
from xbackend.model.steps.timeline import Timeline
from xbackend.profiling.launched_code import NOT_READ
from xbackend.profiling.script import identity_of, kernels_of, notes_on, with_code
from xbackend.profiling.trace import KERNEL, Activity, Trace
from xbackend.recording.gpu_observer import GpuObserver, TracedLog
from xbackend.recording.joining import JoinedStep, host_times_us, joined_trace, recorded_steps, shown_steps
from xbackend.recording.program import UserProgram, run_program
from xbackend.toolchain.cards import card_for_device

USUAL_STEPS = 10
# No kernel's code is read after this long, and only so many of the user's own are priced.
_READING_SECONDS, _MOST_PRICED = 15.0, 8
# The share of a step's time that may lack a call, or differ from its description, without a note.
_UNNOTED_SHARE = 0.02


def record_on_gpu(program: UserProgram, device: Device, steps: int | None = None) -> Timeline:
    """Run the program on this machine's GPU, until it has taken `steps` usual steps or has ended."""
    with tempfile.TemporaryDirectory(prefix="xbackend-") as name:
        folder = Path(name)
        traced, exit_status = run_program(
            program, GpuObserver(USUAL_STEPS if steps is None else steps, folder)
        )
        others = [each for each in folder.iterdir() if each != traced.folder and _has_launched(each)]
        if others and not (traced.folder and _has_launched(traced.folder)):
            raise UsageError(
                "only processes that the script started used the GPU; profile the script that they run, "
                "or give `profile` a trace of torch.profiler from one of them"
            )
        timeline = timeline_of(traced, device)
    elsewhere = [f"the work of {len(others)} more processes on the GPU is left out"] if others else []
    if exit_status and not any(each.events for each in timeline.steps):
        raise UserCodeError(f"the script exited with status {exit_status} before it had used the GPU")
    return replace(timeline, notes=(*timeline.notes, *elsewhere), exit_status=exit_status)


def timeline_of(traced: TracedLog, device: Device, reading_s: float = _READING_SECONDS) -> Timeline:
    """`reading_s` bounds the time for reading the kernels' code."""
    log = traced.log
    empty = Timeline(gpu=device.name, arch=device.arch, multiprocessors=device.multiprocessors, steps=())
    if traced.folder is None:
        return replace(empty, notes=log.notes)
    trace = Trace(traced.folder)
    everything = trace.read()
    notes = notes_on(trace)
    if not log.steps:
        return replace(empty, notes=("it never imported torch, so `inspect` lists its kernels",))
    joined, names = joined_trace(log, trace, _on_busiest_gpu(everything, notes))
    shown, host_us = shown_steps(joined), host_times_us(trace.host_calls, trace.waits)
    kernels, codes = _code_of(shown, trace, device.arch, card_for_device(device), reading_s)
    if unread := sum(each.why_no_code == NOT_READ for each in kernels):
        notes.append(f"{unread} kernels have no SASS: {NOT_READ}")
    return replace(
        empty,
        steps=recorded_steps(joined, traced.clock_offset_ns, names, codes, host_us),
        step_mark=log.step_mark,
        kernels=kernels,
        notes=(*log.notes, *notes, *_notes_on(shown)),
    )


def _has_launched(folder: Path) -> bool:
    return (folder / "events").is_file() and b"\nlaunch\t" in (folder / "events").read_bytes()


def _on_busiest_gpu(activities: list[Activity], notes: list[str]) -> list[Activity]:
    busy: Counter[int] = Counter()
    for each in (each for each in activities if each.time_us is not None):
        busy[each.placement.device] += each.end_ns - each.start_ns
    if len(busy) < 2:
        return activities
    ((busiest, _),) = busy.most_common(1)
    notes.append(f"it used {len(busy)} GPUs, and only the busiest is shown, which is number {busiest}")
    return [each for each in activities if each.placement.device == busiest or each.time_us is None]


def _code_of(
    steps: Sequence[JoinedStep], trace: Trace, arch: str, card: Card | None, reading_s: float
) -> tuple[tuple[Kernel, ...], dict[int, int]]:
    """The kernels of these steps, and the position among them for the `id` of each written launch."""
    known = [(each.written, each.activity) for step in steps for each in step.launches if each.written]
    known = [(written, ran) for written, ran in known if written.function and ran.kind == KERNEL]
    launches = with_code(
        trace, (replace(ran, function=one.function, arguments=one.arguments) for one, ran in known)
    )
    kernels = kernels_of(launches, arch, reading_s)
    cubins = {identity_of(code): code.cubin for code, _ in launches}
    own = [key for key, each in kernels.items() if is_written_by_hand(each.origin) and not each.why_no_code]
    for key in own[:_MOST_PRICED]:
        # The simulator takes a second to import.
        from xbackend.recording.own_prices import with_prices

        if cubin := cubins[key]:
            kernels[key] = with_prices(kernels[key], cubin.read_bytes(), card)
    positions = {key: position for position, key in enumerate(kernels)}
    codes = {
        id(written): positions[identity_of(code)]
        for (written, _), (code, _) in zip(known, launches, strict=True)
    }
    return tuple(kernels.values()), codes


def _notes_on(steps: Sequence[JoinedStep]) -> Iterator[str]:
    launches = [each for step in steps for each in step.launches]
    if launches and all(each.logged.is_described for each in steps):
        yield (
            "idle time is left out, since the recorder was on in every step; to measure it, run at least "
            "three steps that each call optimizer.step() or one module, or pass a step as a function"
        )
    unknown_us = sum(each.activity.time_us or 0.0 for each in launches if not each.call)
    changed_us = sum(
        each.activity.time_us or 0.0
        for each in launches
        if each.call
        and each.activity.kind == KERNEL
        and (not each.written or each.written.grid != each.activity.grid)
    )
    total_us = sum(each.activity.time_us or 0.0 for each in launches)
    if unknown_us > _UNNOTED_SHARE * total_us:
        yield f"{unknown_us / total_us:.0%} of the GPU's time is in launches that no described step made"
    if changed_us > _UNNOTED_SHARE * total_us:
        yield (
            f"{changed_us / total_us:.0%} of the GPU's time is in kernels that differ from step to step, as "
            "when shapes vary; their shapes, FLOPs and bytes are those of one step"
        )
