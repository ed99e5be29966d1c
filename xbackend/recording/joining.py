"""Join the recorder's log and the tracer's records into steps."""

import bisect
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from xbackend.model.steps.timeline import Cause, DeviceEvent, EventKind, Interruption, RecordedStep
from xbackend.profiling.trace import KERNEL, MEMCPY, Activity, HostWait, Trace
from xbackend.recording.attribution import Attributed, Attribution
from xbackend.recording.log import LoggedStep, StepLog
from xbackend.toolchain.demangle import demangle

_NOT_THE_PROGRAMS = (Cause.COMPILING, Cause.AUTOTUNING)
# Only the recorder sees these, so a timed step takes them from its description.
_DESCRIBED_ONLY = (Cause.WAIT, Cause.GRAPH_BREAK)
# The driver takes at most this many times its usual time for a launch that does not wait.
_LONGEST_LAUNCH = 2
_FIRST_LAUNCHES = 256


@dataclass(frozen=True)
class JoinedStep:
    logged: LoggedStep
    launches: Sequence[Attributed]
    interruptions: tuple[Interruption, ...]


def in_launch_order(activities: Sequence[Activity]) -> list[Activity]:
    """Those that ran, given in the order in which they started. One with no number follows the one before."""
    numbered: list[Activity] = []
    for each in (each for each in activities if each.time_us is not None):
        if numbered and not each.placement.correlation:
            before = numbered[-1].placement.correlation
            each = replace(each, placement=each.placement._replace(correlation=before))
        numbered.append(each)
    return sorted(numbered, key=lambda each: each.placement.correlation)


def joined_trace(
    log: StepLog, trace: Trace, activities: Sequence[Activity]
) -> tuple[list[JoinedStep], Mapping[str, str]]:
    """The steps with these of the trace's activities, and the kernels' readable names."""
    # A driver that does not tell of a graph's nodes leaves them as launches that never ran.
    never_ran = (each for each in activities if each.time_us is None and each.kind == KERNEL)
    captured = sorted((*trace.captured, *never_ran), key=lambda each: each.placement.correlation)
    ran = in_launch_order(activities)
    names = demangle(each.name for each in (*ran, *captured))
    return joined_steps(log, ran, trace.waits, Attribution(log, captured, names.__getitem__)), names


def joined_steps(
    log: StepLog, activities: Sequence[Activity], waits: Sequence[HostWait], attribution: Attribution
) -> list[JoinedStep]:
    """Each step with its launches and their calls. The activities are in launch order."""
    steps: list[JoinedStep] = []
    description, first = JoinedStep(LoggedStep((), (), 0, 0, 0), (), ()), log.first_mark
    for logged in log.steps:
        own = _own(logged, [each for each in activities if first < each.placement.correlation <= logged.last])
        own_waits = [each for each in waits if first < each.correlation <= logged.last]
        numbers, first = [each.placement.correlation for each in own], logged.last
        noted = _interruptions(logged, numbers, own_waits)
        if logged.is_described:
            launches = attribution.described(own, logged.calls)
        else:
            launches, positions = attribution.timed(own, description.launches)
            noted = [each for each in noted if each.cause not in _DESCRIBED_ONLY]
            synchronised = {
                bisect.bisect_right(numbers, e.correlation) for e in own_waits if e.is_synchronisation
            }
            noted += _confirmed(_carried_over(description.interruptions, positions), synchronised, launches)
        steps.append(JoinedStep(logged, launches, _with_times(noted, numbers, own_waits)))
        description = steps[-1] if logged.is_described else description
    return steps


def shown_steps(steps: Sequence[JoinedStep]) -> list[JoinedStep]:
    """Those from which a profile may take its typical step: the usual ones, or else any that launched."""
    working = [each for each in steps if each.launches]
    return [each for each in working if not each.logged.set_apart] or working


def _own(step: LoggedStep, activities: list[Activity]) -> list[Activity]:
    """The activities without the trials of compilers and autotuners."""
    trials = [each for each in step.interruptions if each.interruption.cause in _NOT_THE_PROGRAMS]
    ends = [each.last for each in trials]
    return [
        each
        for each in activities
        if (position := bisect.bisect_left(ends, each.placement.correlation)) == len(trials)
        or each.placement.correlation <= trials[position].first
    ]


def _interruptions(step: LoggedStep, numbers: Sequence[int], waits: Sequence[HostWait]) -> list[Interruption]:
    """A step's interruptions at the positions of its launches, with the waits that only the tracer saw."""
    synchronisations = sorted(each.correlation for each in waits if each.is_synchronisation)

    def waited_at(first: int, last: int) -> int | None:
        position = bisect.bisect_right(synchronisations, last)
        return synchronisations[position - 1] if position and synchronisations[position - 1] > first else None

    found = []
    for each in step.interruptions:
        is_wait = each.interruption.cause is Cause.WAIT
        mark = (waited_at(each.first, each.last) or each.last) if is_wait else each.first
        found.append(replace(each.interruption, position=bisect.bisect_right(numbers, mark)))
    known = {each.call for each in found}
    tuning = [each for each in step.interruptions if each.interruption.cause in _NOT_THE_PROGRAMS]
    for marked in step.calls if not tuning else ():
        if marked.call not in known and (inner := waited_at(marked.first, marked.last)):
            found.append(Interruption(Cause.WAIT, bisect.bisect_right(numbers, inner), marked.call))
    return found


def _carried_over(described: Sequence[Interruption], positions: Sequence[int | None]) -> list[Interruption]:
    """The description's waits and breaks, each after the launch that stands for the one before it."""
    pairs = [(known, index) for index, known in enumerate(positions) if known is not None]
    carried = []
    for each in (each for each in described if each.cause in _DESCRIBED_ONLY):
        before = bisect.bisect_left(pairs, (each.position, 0))
        carried.append(replace(each, position=pairs[before - 1][1] + 1 if before else 0))
    return carried


def _confirmed(
    carried: Sequence[Interruption], synchronised: set[int], launches: Sequence[Attributed]
) -> list[Interruption]:
    """The interruptions with only the waits that took place: a script may log its loss now and then."""
    found = []
    for each in carried:
        nearest = next(
            (at for at in (each.position + step for step in (0, 1, -1)) if at in synchronised), None
        )
        if each.cause is not Cause.WAIT or not each.time_us:
            found.append(each)
        elif nearest is not None:
            found.append(replace(each, position=nearest))
    for position in sorted(
        synchronised - {0, *(each.position for each in found if each.cause is Cause.WAIT)}
    ):
        if (before := launches[position - 1]).activity.kind == MEMCPY and before.call:
            found.append(Interruption(Cause.WAIT, position, before.call))
    return found


def _with_times(
    interruptions: Sequence[Interruption], numbers: Sequence[int], waits: Sequence[HostWait]
) -> tuple[Interruption, ...]:
    """The interruptions in order. The first wait at each place gets the time that the driver took there."""
    held_ns: Counter[int] = Counter()
    for each in waits:
        held_ns[bisect.bisect_right(numbers, each.correlation)] += each.time_ns
    return tuple(
        replace(each, time_us=held_ns.pop(each.position, 0) / 1000) if each.cause is Cause.WAIT else each
        for each in sorted(interruptions, key=lambda each: each.position)
    )


def host_times_us(calls: Mapping[int, tuple[int, int]], waits: Sequence[HostWait]) -> dict[int, float]:
    """For each launch's correlation id, what the host took since the launch before, without waiting."""
    numbers = sorted(calls)
    # A launch waits inside the driver while the GPU's queue is full, which at first it is not.
    first = numbers[: min(_FIRST_LAUNCHES, len(numbers) // 8 + 1)]
    usual_ns = statistics.median([calls[each][1] - calls[each][0] for each in first] or [0])
    held_ns: Counter[int] = Counter()
    for each in (each for each in waits if each.is_synchronisation):
        held_ns[bisect.bisect_right(numbers, each.correlation)] += each.time_ns
    times_us = {}
    for position, (before, number) in enumerate(pairwise(numbers), 1):
        start, end = calls[number]
        own_ns = end - start
        between_ns = max(0, start - calls[before][1] - held_ns[position])
        times_us[number] = (
            between_ns + (own_ns if own_ns <= _LONGEST_LAUNCH * usual_ns else usual_ns)
        ) / 1000
    return times_us


def recorded_steps(
    steps: Sequence[JoinedStep],
    clock_offset_ns: int,
    names: Mapping[str, str],
    codes: Mapping[int, int],
    host_us: Mapping[int, float],
) -> tuple[RecordedStep, ...]:
    """The steps on one clock, which starts with the first.

    `clock_offset_ns` leads from the log's clock to the tracer's. `codes` are by the `id` of a written launch.
    """
    origin_ns = steps[0].logged.start_ns + clock_offset_ns
    recorded, reached_us = [], -float("inf")
    # A graph's replay is one launch, whose time goes to its first kernel.
    unspent_us = dict(host_us)
    shown = {id(each) for each in shown_steps(steps)}
    for step in steps:
        logged = step.logged
        events = [
            _event(each, origin_ns, names, codes, unspent_us.pop(each.correlation, None))
            for each in step.launches
        ]
        began_us, ended_us = (
            (each + clock_offset_ns - origin_ns) / 1000 for each in (logged.start_ns, logged.end_ns)
        )
        start_us = max(reached_us, min([began_us, *(each.start_us for each in events)]))
        reached_us = end_us = max([start_us, ended_us, *(each.end_us for each in events)])
        if logged.is_described and id(step) in shown:
            events = _without_gaps(events, start_us)
            end_us = events[-1].end_us
            reached_us = max(reached_us, end_us)
        recorded.append(RecordedStep(start_us, end_us, tuple(events), step.interruptions, logged.set_apart))
    return tuple(recorded)


def _event(
    launch: Attributed,
    origin_ns: int,
    names: Mapping[str, str],
    codes: Mapping[int, int],
    host_us: float | None,
) -> DeviceEvent:
    activity, placement = launch.activity, launch.activity.placement
    is_kernel = activity.kind == KERNEL
    return DeviceEvent(
        EventKind(activity.kind),
        names[activity.name] if is_kernel else activity.full_name,
        (activity.start_ns - origin_ns) / 1000,
        activity.time_us or 0.0,
        launch.call,
        placement.stream,
        activity.grid,
        activity.block,
        None if is_kernel else placement.bytes,
        bool(placement.graph),
        code=codes.get(id(launch.written)) if is_kernel else None,
        host_us=host_us,
    )


def _without_gaps(events: Sequence[DeviceEvent], start_us: float) -> list[DeviceEvent]:
    """The events back to back. The idle time of a described step is the recorder's."""
    packed = []
    for each in events:
        packed.append(replace(each, start_us=start_us))
        start_us += each.time_us
    return packed
