"""Simulate one warp in a loop, alone on its scheduler. It issues in order, as its control codes allow."""

from collections import Counter, deque
from collections.abc import Sequence
from typing import NamedTuple

from xbackend.isa.sass.control import Control
from xbackend.isa.sass.costs import Read
from xbackend.model.code.calibration import Calibration, Cost

ISSUE, DEPENDENCY, SCOREBOARD, BANKS, BRANCH = "issue", "dependency", "scoreboard", "register banks", "branch"
_LINE_BYTES, _SCOREBOARDS, _QUEUE_LENGTH = 128, 6, 5
_MOST_TRIPS = 12
_FREE = Cost()


class WarpStep(NamedTuple):
    address: int
    control: Control
    kind: str | None
    unit: str
    queued: bool
    reads: tuple[Read, ...]
    defs: tuple[str, ...]
    # Further passes through shared memory.
    conflicts: int
    is_branch: bool
    # The next step is not the next instruction in memory.
    jumps: bool


class Trip(NamedTuple):
    cycles: float
    # The cycles by cause, and the cycles of waiting by the index of the step that caused them.
    parts: Counter[str]
    blame: Counter[int]


def steady_trip(steps: Sequence[WarpStep], calibration: Calibration) -> Trip:
    """The cycles of a trip once the scoreboards and queues have reached a steady state."""
    warp = _Warp(calibration)
    trips = [warp.run_trip(steps) for _ in range(2)]
    while len(trips) < _MOST_TRIPS and (trips[-1].cycles != trips[-2].cycles or warp.is_falling_behind):
        trips.append(warp.run_trip(steps))
    if len(trips) < _MOST_TRIPS:
        return trips[-1]
    later = trips[_MOST_TRIPS // 2 :]
    return trips[-1]._replace(cycles=sum(trip.cycles for trip in later) / len(later))


class _Warp:
    def __init__(self, calibration: Calibration) -> None:
        self._calibration = calibration
        self._now = 0
        # When each scoreboard is released, and by which step.
        self._scoreboards = [(0, 0)] * _SCOREBOARDS
        self._written: dict[str, tuple[int, int]] = {}
        self._unit_free: dict[str, int] = {}
        self._queues: dict[str, deque[int]] = {}
        self._bank_read = (-3, -3)
        self._reuse_cache: dict[tuple[int, int], int] = {}
        self._backlog: list[int] = []
        self.is_falling_behind = False

    def run_trip(self, steps: Sequence[WarpStep]) -> Trip:
        calibration, start = self._calibration, self._now
        parts: Counter[str] = Counter({ISSUE: len(steps)})
        blame: Counter[int] = Counter()
        now = target_time = start
        target_line = steps[0].address // _LINE_BYTES

        def wait(until: int, cause: str, culprit: int) -> None:
            nonlocal now
            parts[cause] += until - now
            blame[culprit] += until - now
            now = until

        for index, step in enumerate(steps):
            control, cost = step.control, calibration.costs.get(step.kind or "", _FREE)
            if step.address // _LINE_BYTES != target_line and now < target_time + calibration.next_line:
                wait(target_time + calibration.next_line, BRANCH, len(steps) - 1)
            for scoreboard in control.waits:
                released, holder = self._scoreboards[scoreboard]
                if released > now:
                    wait(released, SCOREBOARD, holder)
            for read in step.reads if cost.lead else ():
                written, writer = self._written.get(f"R{read.register}", (-cost.lead, 0))
                if read.place < 2 and written + cost.lead > now:
                    wait(written + cost.lead, DEPENDENCY, writer)
            if (accepted := self._unit_ready_at(step)) > now:
                wait(accepted, f"{step.unit} pipe", index)
            if step.reads and calibration.costs and (ready := self._read_registers(step.reads, now)) > now:
                wait(ready, BANKS, index)
            self._issue(step, index, cost, now)
            stall = max(control.stall, 1 + control.yields)
            following = steps[(index + 1) % len(steps)]
            issued, now = now, now + 1
            if step.jumps:
                wait(issued + max(stall, calibration.branch), BRANCH, index)
                target_time, target_line = now, following.address // _LINE_BYTES
            elif stall > 1:
                wait(issued + stall, self._cause_of_stall(step, following, issued + stall), index)
            if cost.hold:
                wait(now + cost.hold, f"{step.unit} pipe", index)
        if len(steps) > calibration.cached_instructions > 0:
            wait(now + calibration.refill, BRANCH, len(steps) - 1)
        self._now = now
        backlog = [max(0, free - now) for free in self._unit_free.values()]
        self.is_falling_behind, self._backlog = backlog != self._backlog, backlog
        return Trip(now - start, parts, blame)

    def _cause_of_stall(self, step: WarpStep, following: WarpStep, until: int) -> str:
        """The likely cause of a stall count, which does not itself say what it waits for."""
        if self._unit_free.get(following.unit, 0) >= until:
            return f"{following.unit} pipe"
        return BRANCH if step.is_branch or following.is_branch else DEPENDENCY

    def _unit_ready_at(self, step: WarpStep) -> int:
        if not step.queued:
            return self._unit_free.get(step.unit, 0)
        queue = self._queues.get(step.unit)
        return queue[0] if queue and len(queue) == _QUEUE_LENGTH else 0

    def _read_registers(self, reads: Sequence[Read], now: int) -> int:
        """The cycle at which an instruction has its operands. Each of the two banks gives one a cycle."""
        cache, wanted = self._reuse_cache, set()
        for place, register, kept in reads:
            key = (place, register & 1)
            if cache.get(key) != register:
                wanted.add(register)
            elif not kept:
                del cache[key]
            if kept:
                cache[key] = register
        odd = len([register for register in wanted if register & 1])
        even, (last_even, last_odd) = len(wanted) - odd, self._bank_read
        now = max(now, even and last_even + even, odd and last_odd + odd)
        self._bank_read = (now if even else last_even, now if odd else last_odd)
        return now

    def _issue(self, step: WarpStep, index: int, cost: Cost, now: int) -> None:
        begins, extra = (
            max(now, self._unit_free.get(step.unit, 0)),
            step.conflicts * self._calibration.conflict,
        )
        self._unit_free[step.unit] = begins + max(cost.interval, extra and extra + self._calibration.conflict)
        for register in step.defs:
            self._written[register] = (now, index)
        if step.queued:
            self._queues.setdefault(step.unit, deque(maxlen=_QUEUE_LENGTH)).append(begins)
        held = (
            (step.control.write_barrier, cost.latency + extra),
            (step.control.read_barrier, cost.read_latency),
        )
        for scoreboard, cycles in held:
            if scoreboard is not None and scoreboard < _SCOREBOARDS:
                self._scoreboards[scoreboard] = max(self._scoreboards[scoreboard], (begins + cycles, index))
