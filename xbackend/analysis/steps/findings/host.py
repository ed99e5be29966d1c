"""Time for which the GPU is idle, because the host waits, loads, computes or cannot launch fast enough."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xbackend.analysis.steps.findings.base import (
    StepFacts,
    caller_around,
    grouped,
    line_of,
    time_of,
)
from xbackend.analysis.steps.findings.gaps import excess_gaps, recurring_gaps
from xbackend.analysis.steps.kinds import stem_of
from xbackend.analysis.steps.places import common_modules, module_path
from xbackend.analysis.steps.timed_calls import TimedCall
from xbackend.analysis.steps.usual_times import copy_us
from xbackend.model.steps.profile import StepFinding
from xbackend.model.steps.timeline import Call, Cause, DeviceEvent, Interruption, Phase
from xbackend.model.words import count, time_text

# After this many launches with no gap, the host is ahead again.
_QUEUED = 4
# A stretch is launch-bound from this many late launches on. One longer gap is other work of the host's.
_LATE_LAUNCHES, _LONGEST_LAUNCH_US = 6, 500.0
# A smaller copy costs its wait, and not its bytes.
_LARGE_COPY_BYTES = 1 << 16
# A stretch with this share of all launch-bound time is named alone. Where the host's pace is known, so is
# that the stretches have one cause.
_MAIN_SHARE, _NEARLY_ALL = 0.25, 0.8
# Most timed steps end in a synchronize, which costs next to nothing.
_LEAST_SYNCHRONIZE_SHARE = 0.01
_READ_LATER = "keep the value on the GPU, and read it only every so many steps"
_MOVE_WORK = "move that work out of the step or into another process; a Python profiler names it"
_ENTER_LESS = (
    "give each step more work, so that the GPU is still busy with the last one, or replay a CUDA graph"
)
# By the waiting operation: what users call it, and what to do.
_WAITS = {
    "_local_scalar_dense": ("reading a value with .item(), float() or an if", _READ_LATER),
    "nonzero": ("a boolean mask or nonzero()", "keep shapes fixed, with torch.where or masked_fill"),
    "copy": (
        "a copy between the host and the GPU",
        "make the tensor where it is used, or copy it through pinned memory with non_blocking=True",
    ),
}
_WAITS |= {"item": _WAITS["_local_scalar_dense"], "_to_copy": _WAITS["copy"], "index": _WAITS["nonzero"]}
# Each wait, with what removing it saves.
_PricedWaits = Sequence[tuple[Interruption, float]]


@dataclass(frozen=True)
class _Idle:
    """A step's launches in order, with each one's call and the idle time before it."""

    events: Sequence[DeviceEvent]
    calls: Sequence[TimedCall]
    gaps: Sequence[float]
    # The positions of the launches that follow an interruption, and the causes.
    causes: dict[int, set[Cause]]

    def position(self, interruption: Interruption) -> int:
        return interruption.position if interruption.position < len(self.events) else 0

    def until_queued(self, first: int) -> tuple[float, bool]:
        """The idle time from this launch until the host waits or is ahead again, and whether it got ahead."""
        idle_us, queued = 0.0, 0
        for step in range(len(self.gaps)):
            position = (first + step) % len(self.gaps)
            if queued == _QUEUED or (step and Cause.WAIT in self.causes.get(position, ())):
                break
            idle_us, queued = idle_us + self.gaps[position], 0 if self.gaps[position] else queued + 1
        return idle_us, queued == _QUEUED


def idle_time(facts: StepFacts) -> Iterator[StepFinding]:
    events, gaps = facts.step.events, excess_gaps(facts.step)
    call_of = {id(event): each for each in facts.calls for event in each.events}
    idle = _Idle(events, [call_of[id(e)] for e in events], [gaps[id(e)] for e in events], defaultdict(set))
    for each in facts.step.interruptions:
        idle.causes[idle.position(each)].add(each.cause)
    waits = _of(facts, Cause.WAIT)
    priced = list(zip(waits, _wait_savings(waits, idle), strict=True))
    yield from _waits(facts, priced)
    yield from _loading(facts, idle)
    yield from _graph_breaks(facts, idle)
    yield from _slow_host(facts, idle, priced)


def _of(facts: StepFacts, cause: Cause) -> list[Interruption]:
    return [each for each in facts.step.interruptions if each.cause is cause]


def _wait_savings(waits: Sequence[Interruption], idle: _Idle) -> list[float]:
    """The idle time after each wait, as far as the lead that the host lost would have hidden it."""
    sharing = grouped(waits, idle.position)
    held_us = {
        position: sum(math.inf if each.time_us is None else each.time_us for each in own)
        for position, own in sorted(sharing.items())
    }
    # A short wait soon after a long one would have the long one's lead, so the longest goes first.
    longest = max(held_us, key=held_us.__getitem__, default=0)
    lead_us, hidden_us = 0.0, {}
    for position in sorted(held_us, key=lambda position: position < longest):
        idle_us, got_ahead = idle.until_queued(position)
        hidden_us[position] = min(idle_us, lead_us + held_us[position])
        lead_us = 0.0 if got_ahead else lead_us + held_us[position] - hidden_us[position]
    return [hidden_us[idle.position(each)] / len(sharing[idle.position(each)]) for each in waits]


def _is_large_pageable(event: DeviceEvent) -> bool:
    return "Pageable" in event.name and (event.bytes is None or event.bytes >= _LARGE_COPY_BYTES)


def _waits(facts: StepFacts, priced: _PricedWaits) -> Iterator[StepFinding]:
    copies = [each for each in facts.calls if each.crosses_bus and any(map(_is_large_pageable, each.events))]
    after_copy_us = dict.fromkeys((each.recorded for each in copies), 0.0)
    others: list[tuple[Interruption, float]] = []
    for wait, saves_us in priced:
        if wait.call in after_copy_us:
            after_copy_us[wait.call] += saves_us
        else:
            others.append((wait, saves_us))
    for own in grouped(copies, lambda each: (line_of(each.call.caller), "HtoD" in each.kernels[0])).values():
        yield _pageable_copy(own, sum(after_copy_us[each.recorded] for each in own), facts)
    places = grouped(others, lambda pair: (line_of(pair[0].call.caller), pair[0].call.name))
    for pairs in places.values():
        call, saves_us = pairs[0][0].call, sum(saves_us for _, saves_us in pairs)
        what, change = _WAITS.get(stem_of(call.name), (call.name, _READ_LATER))
        if not call.name.startswith("aten::"):
            if saves_us < _LEAST_SYNCHRONIZE_SHARE * (facts.step.end_us - facts.step.start_us):
                continue
            what, change = "a call to synchronize", "remove it, unless it serves a timer"
        elif call.caller.library_source:
            change = "this is a library's line, so look for an argument or a setting that makes it skip that"
        together = "; the host gets ahead only once the other waits are gone too" if len(places) > 1 else ""
        waiting = {wait.call for wait, _ in pairs}
        yield facts.finding(
            "host-wait",
            [each for each in facts.calls if each.recorded in waiting],
            saves_us,
            f"the host waits for the GPU in {what} ({count(len(pairs), 'time')} a step), and the GPU then "
            f"idles for {time_text(saves_us)}",
            change + together,
            at=call.caller,
            is_idle_time=True,
        )


def _pageable_copy(own: Sequence[TimedCall], idle_us: float, facts: StepFacts) -> StepFinding:
    events = [event for each in own for event in each.events]
    pinned_us = sum(
        min(e.time_us, copy_us(e.bytes, facts.card) if e.bytes else e.time_us / 2) for e in events
    )
    is_upload, size = "HtoD" in events[0].name, sum(each.bytes or 0 for each in events)
    return facts.finding(
        "pageable-copy",
        own,
        time_of(own) - pinned_us + idle_us,
        f"{f'{size / 1e6:,.1f} MB are' if size else 'data is'} copied {'from' if is_upload else 'to'} "
        f"pageable memory in {time_text(time_of(own))}, while the host waits",
        "pin the source (DataLoader's pin_memory=True), and copy with non_blocking=True"
        if is_upload
        else "copy into a pinned tensor with non_blocking=True, or leave the result on the GPU",
        host=None,
    )


def _loading(facts: StepFacts, idle: _Idle) -> Iterator[StepFinding]:
    loads = _of(facts, Cause.LOADING)
    saves_us = sum(
        min(idle.gaps[position], sum(each.time_us or 0.0 for each in own))
        for position, own in grouped(loads, idle.position).items()
    )
    if saves_us:
        yield facts.finding(
            "data-loading",
            (),
            saves_us,
            f"the GPU idles for {time_text(saves_us)} while the host fetches a batch",
            "give the DataLoader more num_workers, or do less work for each sample",
            at=loads[0].call.caller,
            is_idle_time=True,
        )


def _graph_breaks(facts: StepFacts, idle: _Idle) -> Iterator[StepFinding]:
    """Dynamo tells of a break only while it compiles, so every step's are taken."""
    everywhere = (
        e for step in facts.timeline.steps for e in step.interruptions if e.cause is Cause.GRAPH_BREAK
    )
    here = grouped(_of(facts, Cause.GRAPH_BREAK), lambda each: line_of(each.call.caller))
    for line, own in grouped(everywhere, lambda each: line_of(each.call.caller)).items():
        positions = {idle.position(each) for each in here.get(line, ())}
        reason = next((each.reason for each in own if each.reason), "")
        yield facts.finding(
            "graph-break",
            (),
            sum(idle.gaps[position] for position in positions),
            f"torch.compile's graph ends here{f' ({reason})' if reason else ''}, so nothing fuses across it",
            "move that code out of the compiled function"
            + ("" if reason else "; TORCH_LOGS=graph_breaks gives the reason"),
            at=own[0].call.caller,
            is_idle_time=True,
        )


def _is_priced(each: TimedCall, facts: StepFacts) -> bool:
    """Whether the gaps before its launches are a part of the optimizer's finding."""
    return each.call.phase is Phase.OPTIMIZER and each in facts.claimed


def _slow_host(facts: StepFacts, idle: _Idle, priced: _PricedWaits) -> Iterator[StepFinding]:
    free = [0.0 if _is_priced(each, facts) else gap for each, gap in zip(idle.calls, idle.gaps, strict=True)]
    unexplained = list(free)
    for wait, saves_us in priced:
        unexplained[idle.position(wait)] -= saves_us
    # A gap after a wait is the host's own work too, if removing the wait would leave much of it.
    for position, causes in idle.causes.items():
        if causes != {Cause.WAIT} or unexplained[position] <= _LONGEST_LAUNCH_US:
            free[position] = 0.0
    long = [position for position, gap in enumerate(free) if gap > _LONGEST_LAUNCH_US]
    strays_us = 0.0
    for position, gap in zip(long, recurring_gaps(facts.step, facts.timeline.steps, long), strict=True):
        # Where the host sets the pace, its stray stalls are a part of that pace.
        is_stray = gap <= _LONGEST_LAUNCH_US
        strays_us += free[position] - gap if is_stray else 0.0
        free[position] = gap
    slowed = "" if facts.timeline.has_exact_lines else " (the profiler slows the host too)"
    stretches = list(_stretches([gap if gap <= _LONGEST_LAUNCH_US else 0.0 for gap in free]))
    total_us = sum(free[each] for stretch in stretches for each in stretch)

    def module_of(stretch: Sequence[int]) -> str:
        """Where a large stretch lies. The small ones are taken together."""
        is_large = (
            sum(free[each] for each in stretch) >= (_NEARLY_ALL if facts.pace else _MAIN_SHARE) * total_us
        )
        return (
            module_path(common_modules([idle.calls[e].call.caller for e in stretch[:-1]])) if is_large else ""
        )

    for together in grouped(stretches, module_of).values():
        late = [each for stretch in together for each in stretch]
        # A stretch ends with the launch that lets the host get ahead, which is no part of the fault.
        short = [each for stretch in together for each in stretch[:-1]]
        own, idle_us = list(dict.fromkeys(idle.calls[each] for each in short)), sum(free[e] for e in late)
        if facts.pace:
            idle_us += (strays_us - facts.pace.tracing_us) * idle_us / total_us
        mean_us = sum(idle.events[each].time_us for each in short) / len(short)
        yield facts.finding(
            "launch-bound",
            own,
            idle_us,
            f"the GPU idles for {time_text(idle_us)} before {len(late):,} launches that last "
            f"{time_text(mean_us)} on average, since the host cannot issue them faster{slowed}",
            'replay them as a CUDA graph, with torch.cuda.graph or torch.compile(mode="reduce-overhead"), or '
            "give each more work with a larger batch",
            at=caller_around(own, by_count=True),
            is_idle_time=True,
        )
    long = [position for position in long if free[position] > _LONGEST_LAUNCH_US]
    for late in grouped(long, lambda position: idle.calls[position].call.caller.source).values():
        following: Call = idle.calls[max(late, key=free.__getitem__)].call
        idle_us = sum(free[each] for each in late)
        work, change = f"does other work, as before this {following.name}", _MOVE_WORK
        if following.is_compiled and not idle.calls[max(late, key=free.__getitem__) - 1].call.is_compiled:
            work, change = (
                "does other work, and then checks a compiled graph's guards and arguments",
                _ENTER_LESS,
            )
        yield facts.finding(
            "host-work",
            (),
            idle_us,
            f"the GPU idles for {time_text(idle_us)} while the host {work}{slowed}",
            change,
            at=following.caller,
            is_idle_time=True,
        )


def _stretches(gaps: Sequence[float]) -> Iterator[list[int]]:
    """The positions of late launches that follow one another closely."""
    stretch: list[int] = []
    for position in (*(position for position, gap in enumerate(gaps) if gap), len(gaps) + _QUEUED):
        if stretch and position - stretch[-1] > _QUEUED:
            if len(stretch) >= _LATE_LAUNCHES:
                yield stretch
            stretch = []
        stretch.append(position)
