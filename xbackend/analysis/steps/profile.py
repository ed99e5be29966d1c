"""From a timeline to the profile of its typical step."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from xbackend.analysis.steps.findings import findings_of
from xbackend.analysis.steps.groups import call_groups, spans_of
from xbackend.analysis.steps.roofs import roofs_of
from xbackend.analysis.steps.timed_calls import timed_calls
from xbackend.analysis.steps.usual_times import estimate_error
from xbackend.errors import UsageError
from xbackend.model.card import Card
from xbackend.model.overlap import covered
from xbackend.model.steps.profile import ProfileFindings, StepTime
from xbackend.model.steps.timeline import Basis, Cause, RecordedStep, Timeline
from xbackend.model.words import time_text

# A first step that takes this many times as long as the later ones is a warm-up.
_WARM_UP_RATIO = 1.3
# Steps whose launches differ by more than this factor do not do the same work.
_ALIKE_RATIO = 1.1
_MOSTLY_BUSY = 0.75
_SLOWED_BY_STACKS = (
    "recording stacks slows the host, so some of the idle time, and of what it adds to savings, is the "
    "profiler's; a trace without with_stack shows how much"
)
# Idle times whose quartiles lie this share of a step apart get a note.
_UNSTEADY_SHARE, _FEWEST_FOR_QUARTILES = 0.1, 6


def profile_of(timeline: Timeline, card: Card | None, title: str) -> ProfileFindings:
    """Without a card there are no roofs, and findings are priced by ratios alone."""
    times = _with_warm_up([_time_of(each) for each in timeline.steps])
    working = [position for position, each in enumerate(times) if each.launches]
    if not working:
        raise UsageError("; ".join((f"{title} gave the GPU no work", *timeline.notes)))
    usual = [position for position in working if not times[position].set_apart]
    candidates = sorted(usual, key=lambda position: times[position].time_us)
    typical = candidates[(len(candidates) - 1) // 2] if usual else _nearest_to_usual(working, times)
    step = timeline.steps[typical]
    calls = timed_calls(step)
    groups, group_of = call_groups(calls, card)
    is_measured = all(each.basis is Basis.MEASURED for each in step.events)
    is_mostly_idle = times[typical].busy_us < _MOSTLY_BUSY * times[typical].time_us
    has_stacks = not timeline.has_exact_lines and any(each.caller.source for each in groups)
    profiler_notes = [_SLOWED_BY_STACKS] if has_stacks and is_mostly_idle else []
    return ProfileFindings(
        title=title,
        gpu=timeline.gpu,
        card=card.name if card else "",
        roofs=roofs_of(card) if card else {},
        is_measured=is_measured,
        error=0.0 if is_measured or not card else estimate_error(card),
        steps=tuple(times),
        step_mark=timeline.step_mark,
        typical=typical,
        calls=groups,
        spans=spans_of(calls, group_of, step.start_us),
        findings=findings_of(timeline, typical, calls, group_of, card),
        code=timeline.kernels,
        has_exact_lines=timeline.has_exact_lines,
        untimed=timeline.untimed,
        notes=(*timeline.notes, *_notes_on([times[each] for each in usual], times[typical]), *profiler_notes),
        exit_status=timeline.exit_status,
    )


def _time_of(step: RecordedStep) -> StepTime:
    held_us: dict[Cause, float] = defaultdict(float)
    for each in step.interruptions:
        held_us[each.cause] += each.time_us or 0.0
    in_order = sorted(step.events, key=lambda each: each.start_us)
    busy_us = covered((each.start_us, each.end_us) for each in in_order)
    unusual = (cause.value for cause in (Cause.COMPILING, Cause.AUTOTUNING) if cause in held_us)
    return StepTime(
        # An event may begin while the step before is still running on another stream.
        round(max(step.end_us - step.start_us, busy_us), 3),
        round(busy_us, 3),
        len(step.events),
        step.set_apart or " and ".join(unusual) or ("" if step.events else "no work on the GPU"),
        round(held_us[Cause.COMPILING], 3),
        round(held_us[Cause.AUTOTUNING], 3),
    )


def _with_warm_up(times: list[StepTime]) -> list[StepTime]:
    """The steps, with the slow ones that come before all usual ones set apart."""
    usual = [position for position, each in enumerate(times) if not each.set_apart]
    for done, position in enumerate(usual[: len(usual) // 2], 1):
        later_us = statistics.median(times[each].time_us for each in usual[done:])
        if times[position].time_us <= _WARM_UP_RATIO * later_us:
            break
        times[position] = replace(times[position], set_apart="warm-up")
    return times


def _nearest_to_usual(working: Sequence[int], times: Sequence[StepTime]) -> int:
    """The last of the steps that have about the most launches: the others may be a set-up or a remnant."""
    most = statistics.median_high(times[each].launches for each in working)
    return next(each for each in reversed(working) if times[each].launches * _ALIKE_RATIO >= most)


def _notes_on(usual: Sequence[StepTime], typical: StepTime) -> list[str]:
    if not usual:
        return [f"no step is a usual one, so the one shown includes its {typical.set_apart}; run more steps"]
    fewest, most = (pick(each.launches for each in usual) for pick in (min, max))
    if most <= _ALIKE_RATIO * fewest:
        return _on_unsteady_host(usual, typical)
    return [f"the steps differ, with {fewest:,} to {most:,} launches; the one shown has {typical.launches:,}"]


def _on_unsteady_host(usual: Sequence[StepTime], typical: StepTime) -> list[str]:
    if len(usual) < _FEWEST_FOR_QUARTILES:
        return []
    low_us, _, high_us = statistics.quantiles(each.time_us - each.busy_us for each in usual)
    if high_us - low_us < _UNSTEADY_SHARE * typical.time_us:
        return []
    return [
        f"the host's pace is unsteady: half of the steps idle for less than {time_text(low_us)} or more than "
        f"{time_text(high_us)}, so savings are as uncertain"
    ]
