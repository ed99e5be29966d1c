"""What every rule is given, and how it states a finding."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from xbackend.analysis.steps.pace import SAME_LAUNCHES, HostChange, HostPace
from xbackend.analysis.steps.places import common_modules, module_path
from xbackend.analysis.steps.timed_calls import TimedCall
from xbackend.model.card import Card
from xbackend.model.steps.profile import StepFinding
from xbackend.model.steps.timeline import Caller, RecordedStep, Timeline

_Item = TypeVar("_Item")
_Key = TypeVar("_Key", bound=Hashable)


@dataclass(frozen=True)
class StepFacts:
    timeline: Timeline
    step: RecordedStep
    calls: Sequence[TimedCall]
    group_of: Mapping[TimedCall, int]
    card: Card | None
    pace: HostPace | None
    # The calls that a finding would remove or replace. Later rules leave them alone.
    claimed: set[TimedCall] = field(default_factory=set)

    @property
    def unclaimed(self) -> list[TimedCall]:
        return [each for each in self.calls if each not in self.claimed]

    def finding(
        self,
        rule: str,
        calls: Sequence[TimedCall],
        saves_us: float,
        message: str,
        change: str,
        at: Caller | None = None,
        is_idle_time: bool = False,
        host: HostChange | None = SAME_LAUNCHES,
    ) -> StepFinding:
        """A finding about these calls. Its place is `at`, or else where most of their time is.

        `saves_us` is their kernels' saving, of which the host's pace may leave less or more. It is already
        the step's if it is idle time, or if `host` is None.
        """
        kernels_us = None
        if self.pace and host and not is_idle_time and saves_us > 0:
            kernels_us, saves_us = round(saves_us, 1), self.pace.saving_us(calls, saves_us, host)
        caller = at or main_caller(calls)
        path = module_path(caller.modules)
        found = StepFinding(
            rule=rule,
            saves_us=round(max(0.0, saves_us), 1),
            message=message,
            change=change,
            source=caller.source or caller.library_source,
            text=caller.text,
            library_source=caller.library_source if caller.source else None,
            module=f"{path} {caller.modules[-1].class_name}" if path.endswith("*") else path,
            time_us=round(time_of(calls), 1),
            groups=tuple(sorted({self.group_of[each] for each in calls})),
            is_idle_time=is_idle_time,
            saves_kernels_us=kernels_us,
        )
        held_up = ". The step saves less than the kernels do, since the GPU would then wait for the host"
        return replace(found, message=message + held_up) if found.is_held_up else found


def main_caller(calls: Iterable[TimedCall], by_count: bool = False) -> Caller:
    """A caller at the line with the most time, or calls. A known place comes before an unknown one."""
    times: Counter[Hashable] = Counter()
    callers: dict[Hashable, Caller] = {}
    for each in calls:
        line = line_of(each.call.caller)
        times[line] += (1 if by_count else round(1000 * each.time_us)) if any(line) else 0
        callers.setdefault(line, each.call.caller)
    return callers[times.most_common(1)[0][0]] if times else Caller()


def caller_around(calls: Sequence[TimedCall], by_count: bool = False) -> Caller:
    """The main caller of these calls, with only the modules that are around all of them."""
    return replace(main_caller(calls, by_count), modules=common_modules([each.call.caller for each in calls]))


def line_of(caller: Caller) -> tuple[str | None, str | None]:
    return caller.source, caller.library_source


def time_of(calls: Iterable[TimedCall]) -> float:
    return sum(each.time_us for each in calls)


def grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    groups: dict[_Key, list[_Item]] = defaultdict(list)
    for each in items:
        groups[key(each)].append(each)
    return groups
