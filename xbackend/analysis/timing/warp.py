"""Simulate one warp in a loop, alone on its scheduler. It issues in order, as its control codes allow."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from operator import attrgetter
from typing import NamedTuple

from xbackend.analysis.timing.operands import RegisterBanks
from xbackend.isa.sass.control import SCOREBOARDS, Control
from xbackend.isa.sass.costs import Read
from xbackend.model.code.calibration import Calibration, Cost

ISSUE, DEPENDENCY, SCOREBOARD, BANKS, BRANCH = "issue", "dependency", "scoreboard", "register banks", "branch"
TENSOR_PIPE, TENSOR_RESULT = "tensor pipe", "tensor result"
_LINE_BYTES, _QUEUE_LENGTH = 128, 5
_MOST_TRIPS = 12
_FREE = Cost()
# No product's result takes longer than the first, and no branch stalls for longer than the second by itself.
_LONGEST_PRODUCT, _BRANCH_STALL = 36, 6


@dataclass(slots=True)
class WarpStep:
    address: int
    control: Control
    kind: str | None
    unit: str
    queued: bool
    reads: tuple[Read, ...]
    defs: tuple[str, ...]
    uses: tuple[str, ...]
    is_branch: bool
    # The next step is not the next instruction in memory.
    jumps: bool
    # Further passes through shared memory.
    conflicts: int = 0
    # The cycles for which a product keeps the tensor core busy.
    product: int = 0
    # It closes a group of asynchronous products; or it waits until at most so many groups run.
    commits: bool = False
    groups_left: int | None = None


class Trip(NamedTuple):
    cycles: float
    # The cycles by cause, and the cycles of waiting by the index of the step that caused them.
    parts: Counter[str]
    blame: Counter[int]


def steady_trip(steps: Sequence[WarpStep], calibration: Calibration, at_least: bool = False) -> Trip:
    """The cycles of a trip once the scoreboards and queues have reached a steady state.

    `at_least` leaves out what is known only from fitting: the register banks, and the queues' length.
    """
    banks = RegisterBanks(calibration.forwarding) if calibration.costs and not at_least else None
    warp = _Warp(steps, calibration, banks, len(steps) + _QUEUE_LENGTH if at_least else _QUEUE_LENGTH)
    trips = [warp.run_trip(is_first=True), warp.run_trip()]
    while len(trips) < _MOST_TRIPS and (trips[-1].cycles != trips[-2].cycles or warp.is_falling_behind):
        trips.append(warp.run_trip())
    if len(trips) < _MOST_TRIPS:
        return trips[-1]
    later = trips[_MOST_TRIPS // 2 :]
    return trips[-1]._replace(cycles=sum(trip.cycles for trip in later) / len(later))


class _Warp:
    def __init__(
        self,
        steps: Sequence[WarpStep],
        calibration: Calibration,
        banks: RegisterBanks | None,
        queue_length: int,
    ) -> None:
        self._steps, self._calibration, self._banks = steps, calibration, banks
        self._has_products = any(map(attrgetter("product"), steps))
        # Only these two ask when a register was written.
        self._follows_writes = self._has_products or any(cost.lead for cost in calibration.costs.values())
        costs = [calibration.costs.get(step.kind or "", _FREE) for step in steps]
        # A plain step leaves nothing behind but a busy unit.
        plain = [
            not (self._follows_writes or each.queued or each.conflicts or each.control.sets_scoreboard)
            for each in steps
        ]
        self._schedule = list(zip(count(), steps, costs, plain, [*steps[1:], *steps[:1]]))
        self._now = 0
        # When each scoreboard is released, and by which step.
        self._scoreboards = [(0, 0)] * SCOREBOARDS
        self._written: dict[str, tuple[int, int]] = {}
        self._unit_free: dict[str, int] = {}
        self._queues: defaultdict[str, deque[int]] = defaultdict(lambda: deque(maxlen=queue_length))
        # The end and the step of each asynchronous product, and the end of each group of them.
        self._running: deque[tuple[int, int]] = deque()
        self._group_ends: list[int] = []
        # The issue and the step of the latest product by this warp alone.
        self._last_product = (-_LONGEST_PRODUCT, 0)
        self._backlog: list[int] = []
        self.is_falling_behind = False

    def run_trip(self, is_first: bool = False) -> Trip:
        """The first trip is never the steady one, so the causes of its stall counts are not sought."""
        steps, calibration, banks, start = self._steps, self._calibration, self._banks, self._now
        unit_free = self._unit_free
        parts: defaultdict[str, int] = defaultdict(int, {ISSUE: len(steps)})
        blame: defaultdict[int, int] = defaultdict(int)
        now = start
        # After a jump, the code beyond the target's line comes later.
        target_line, next_line_at = steps[0].address // _LINE_BYTES, start + calibration.next_line

        def wait(until: int, cause: str, culprit: int) -> None:
            nonlocal now
            parts[cause] += until - now
            blame[culprit] += until - now
            now = until

        for index, step, cost, is_plain, following in self._schedule:
            control = step.control
            if now < next_line_at and step.address // _LINE_BYTES != target_line:
                wait(next_line_at, BRANCH, len(steps) - 1)
            if control.waits:
                for scoreboard in control.waits:
                    released, holder = self._scoreboards[scoreboard]
                    if released > now:
                        wait(released, SCOREBOARD, holder)
            if cost.lead:
                for read in step.reads:
                    written, writer = self._written.get(f"R{read.register}", (-cost.lead, 0))
                    if read.place < 2 and written + cost.lead > now:
                        wait(written + cost.lead, DEPENDENCY, writer)
            if step.groups_left is not None:
                for until, product in self._awaited_products(step.groups_left, now):
                    wait(until, TENSOR_PIPE, product)
            if (accepted := self._queue_ready_at(step) if step.queued else unit_free.get(step.unit, 0)) > now:
                wait(accepted, f"{step.unit} pipe", index)
            if banks and (ready := banks.issue(step.reads, step.defs, now)) > now:
                wait(ready, BANKS, index)
            if is_plain:
                unit_free[step.unit] = now + cost.interval
            else:
                self._issue(step, index, cost, now)
            issued, now = now, now + 1
            stall = control.stall if control.stall > 1 else 1 + control.yields
            if stall > 1 or step.jumps:
                is_held = stall > 1 and self._has_products
                held = self._held_by_product(steps, index, issued + stall) if is_held else None
                if step.jumps:
                    if held:
                        wait(issued + min(stall, max(calibration.branch, _BRANCH_STALL)), BRANCH, index)
                        wait(issued + stall, *held)
                    wait(issued + max(stall, calibration.branch), BRANCH, index)
                    target_line, next_line_at = following.address // _LINE_BYTES, now + calibration.next_line
                elif held:
                    wait(issued + stall, *held)
                else:
                    now = issued + stall
                    if not is_first:
                        parts[self._cause_of_stall(step, following, now)] += stall - 1
                        blame[index] += stall - 1
            if cost.hold:
                wait(now + cost.hold, f"{step.unit} pipe", index)
        if len(steps) > calibration.cached_instructions > 0:
            wait(now + calibration.refill, BRANCH, len(steps) - 1)
        self._now = now
        backlog = [max(0, free - now) for free in unit_free.values()]
        self.is_falling_behind, self._backlog = backlog != self._backlog, backlog
        return Trip(now - start, Counter(parts), Counter(blame))

    def _cause_of_stall(self, step: WarpStep, following: WarpStep, until: int) -> str:
        """The likely cause of a stall count, which does not itself say what it waits for."""
        if self._unit_free.get(following.unit, 0) >= until:
            return f"{following.unit} pipe"
        return BRANCH if step.is_branch or following.is_branch else DEPENDENCY

    def _held_by_product(self, steps: Sequence[WarpStep], index: int, until: int) -> tuple[str, int] | None:
        """The cause and the product to blame, if the stall count of this step is there for one.

        The compiler spreads a long wait over NOPs and the loop's branch.
        """
        issued, latest = self._last_product
        if until - issued > _LONGEST_PRODUCT:
            return None
        ahead = (steps[(index + distance) % len(steps)] for distance in range(1, len(steps) + 1))
        waiting = next((each for each in ahead if each.unit != "none"), steps[index])
        writers = [self._written[name] for name in waiting.uses if name in self._written]
        produced, producer = max(writers, default=(-_LONGEST_PRODUCT, latest))
        # Independent products follow one another sooner than any result comes, even at half the peak rate.
        is_paced = until - issued <= 2 * steps[latest].product
        if steps[producer].unit == "tensor" and until - produced <= _LONGEST_PRODUCT:
            is_older = is_paced and waiting.unit == "tensor" and produced < issued
            return (TENSOR_PIPE, latest) if is_older else (TENSOR_RESULT, producer)
        if is_paced and (waiting.unit == "tensor" or index == latest):
            return TENSOR_PIPE, latest
        is_padding = index == latest or steps[index].unit == "none" or steps[index].jumps
        return (TENSOR_RESULT, latest) if is_padding else None

    def _awaited_products(self, groups_left: int, now: int) -> Iterator[tuple[int, int]]:
        """The end and the step of each product that still runs, but for the last `groups_left` groups."""
        until = self._group_ends[-1 - groups_left] if len(self._group_ends) > groups_left else 0
        while self._running and self._running[0][0] <= until:
            end, index = self._running.popleft()
            if end > now:
                yield end, index

    def _queue_ready_at(self, step: WarpStep) -> int:
        queue = self._queues[step.unit]
        return queue[0] if len(queue) == queue.maxlen else 0

    def _issue(self, step: WarpStep, index: int, cost: Cost, now: int) -> None:
        begins, busy, extra = now, cost.interval, 0
        if step.queued:
            begins = max(now, self._unit_free.get(step.unit, 0))
            self._queues[step.unit].append(begins)
        if step.conflicts or step.product:
            extra = step.conflicts * self._calibration.conflict
            busy = max(busy, step.product, extra and extra + self._calibration.conflict)
        self._unit_free[step.unit] = begins + busy
        if step.queued and step.unit == "tensor":
            self._running.append((begins + busy, index))
            if step.commits:
                self._group_ends.append(begins + busy)
        elif step.product:
            self._last_product = (now, index)
        if self._follows_writes:
            for register in step.defs:
                self._written[register] = (now, index)
        if step.control.write_barrier is not None:
            self._hold(step.control.write_barrier, begins + cost.latency + extra, index)
        if step.control.read_barrier is not None:
            self._hold(step.control.read_barrier, begins + cost.read_latency, index)

    def _hold(self, scoreboard: int, until: int, index: int) -> None:
        if scoreboard < SCOREBOARDS and (until, index) > self._scoreboards[scoreboard]:
            self._scoreboards[scoreboard] = (until, index)
