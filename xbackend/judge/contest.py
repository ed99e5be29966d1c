"""Time the rivals that have passed so far, and finish judging them."""

from collections.abc import Callable, Iterator, Mapping
from typing import Protocol

from xbackend.errors import WrongResult
from xbackend.judge.trial import Trial
from xbackend.measure.timer import Timed, Timer
from xbackend.model.runs.record import Check

# Called with the rival that runs next, or None, and whether only kernels run, which sets the time limit.
Start = Callable[[int | None, bool], None]
Outcome = tuple[Check, Timed] | WrongResult


class SharedInputs(Protocol):
    def load_given(self) -> None: ...

    def dismiss(self, number: int) -> None:
        """Drop a rival that has failed."""


def contest(
    bench: SharedInputs,
    trials: Mapping[int, Trial],
    timer: Timer,
    start: Start = lambda number, launching: None,
) -> Iterator[tuple[int, Outcome]]:
    """One outcome for each rival. When one fails while it is timed, the others are timed again without it."""
    left = list(trials)
    times: list[Timed] = []
    running: int | None = None

    def announce(index: int | None) -> None:
        nonlocal running
        running = None if index is None else left[index]
        start(running, running is not None)

    while left and not times:
        announce(None)
        bench.load_given()
        try:
            times = timer.time([trials[number].rival for number in left], announce)
        except WrongResult as error:
            assert running is not None
            left.remove(running)
            bench.dismiss(running)
            yield running, error
    for number, timed in zip(left, times, strict=True):
        start(number, False)
        try:
            outcome: Outcome = trials[number].conclude(), timed
        except WrongResult as error:
            bench.dismiss(number)
            outcome = error
        yield number, outcome
