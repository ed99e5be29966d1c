"""The checks that every rival must pass before, while and after it is timed. docs/judge.md lists them."""

import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from xbackend.errors import WrongResult
from xbackend.judge.callables.allocations import guarded_allocations
from xbackend.judge.guards import check_guards
from xbackend.judge.observer import Announce, Observed, Observer, Signature, signatures
from xbackend.judge.unawaited import call_while_held, held_call, hold_lengths
from xbackend.measure.timer import Rival
from xbackend.model.code.names import short_name
from xbackend.model.runs.record import Check, Fault
from xbackend.profiling.trace import Activity
from xbackend.toolchain.demangle import demangle

GIVEN = "the given values"
# A timed result that differs in some bit from all that passed is compared in full, within this share of
# the time spent on sampling.
_SHARE_FOR_COMPARING, _FREE_SECONDS = 0.25, 0.02


class Contestant(ABC):
    """One rival on its inputs: what a probe, `compare` and `fusion` each give the judge."""

    # Whether a call may take long on the host, as one that compiles does.
    may_compile = True
    # What a reader should know about a result that passed.
    remarks: Sequence[str] = ()

    @abstractmethod
    def call(self) -> object: ...

    @abstractmethod
    def load(self, values: str) -> None:
        """Write a named set of values into the inputs, at their usual addresses."""

    @abstractmethod
    def other_values(self) -> Iterable[str]:
        """The names of sets of values on which a stale result would be wrong.

        Being right on one is enough.
        """

    @abstractmethod
    def poison(self) -> None:
        """Fill the memory where the result may go with poison."""

    @abstractmethod
    def check_memory(self, returned: object, is_timed: bool = False) -> None:
        """Raise if the call wrote where it may not."""

    @abstractmethod
    def fingerprint(self, returned: object) -> Hashable:
        """A key that is equal for results that are equal in every bit and have the same reference."""

    @abstractmethod
    def check_values(self, returned: object) -> Check:
        """Check a result against the reference, for the values that are loaded."""

    def reset(self) -> None:  # noqa: B027
        """Restore whatever a call is allowed to change."""

    def learn(self, first: Observed) -> None:  # noqa: B027
        """Take note of the first call.

        It is not checked, as an autotuner runs an in-place kernel many times.
        """

    def check_further(self, first: Observed, usual: Observed) -> None:  # noqa: B027
        """Checks that only this kind of rival needs."""

    def check_last(self) -> None:  # noqa: B027
        """Checks that must wait until all rivals have been timed."""


class Trial:
    """One rival's checks. The constructor runs those before timing, and each failure raises WrongResult."""

    def __init__(
        self, entry: Contestant, observer: Observer, announce: Announce, passed: dict[Hashable, Check]
    ) -> None:
        """`passed` caches the results that passed, for all rivals, so that none is compared twice."""
        self._entry, self._observer, self._announce, self._passed = entry, observer, announce, passed
        self._other: str | None = None
        self._timed_calls = self._traced_calls = 0
        self._seconds_comparing = self._timing_began = 0.0
        self._timed_kernels: Counter[Signature] = Counter()
        first = self._run(GIVEN, entry.may_compile)
        entry.learn(first)
        first = replace(first, returned=None)
        self._check, usual = self._checked(GIVEN, may_compile=False)
        # Before the checks that unawaited work would race with, and fail under another name.
        self._check_complete(usual.seconds)
        self._check_other_values(first.names - usual.names)
        entry.check_further(first, usual)
        self._check_allocations()
        with _reported_as(Fault.REPEAT, "in a later call"):
            last = self._checked(GIVEN, may_compile=False)[1]
        self._needed = signatures(usual.launched) & signatures(last.launched)

    @property
    def rival(self) -> Rival:
        """The rival as the timer takes it. The given values must be loaded first."""
        return Rival(self._entry.call, self._entry.reset, self._entry.poison, self._review)

    def conclude(self) -> Check:
        """Run the checks that follow timing, and return the rival's Check."""
        # A kernel that ran once did one-time work, which a median ignores.
        if odd := [each for each, calls in self._timed_kernels.items() if 1 < calls < self._traced_calls]:
            calls = f"{self._timed_kernels[odd[0]]} of {self._traced_calls} timed calls"
            raise WrongResult(f"only {calls} launched {_short_kernel_name(odd[0][0])}", Fault.REPEAT)
        if self._other:
            with _reported_as(Fault.STALE, f"after it was timed, on {self._other}"):
                self._checked(self._other)
        self._entry.check_last()
        return replace(self._check, remarks=(*self._check.remarks, *self._entry.remarks))

    def _run(self, values: str, may_compile: bool) -> Observed:
        entry = self._entry
        _prepare(entry, values)
        return self._observer.observe(entry.call, self._announce, may_compile and entry.may_compile)

    def _checked(self, values: str, may_compile: bool = True) -> tuple[Check, Observed]:
        observed = self._run(values, may_compile)
        self._entry.check_memory(observed.returned)
        return self._compared(observed.returned, values), replace(observed, returned=None)

    def _compared(self, returned: object, values: str) -> Check:
        if (key := (values, self._entry.fingerprint(returned))) not in self._passed:
            self._passed[key] = self._entry.check_values(returned)
        return self._passed[key]

    def _check_other_values(self, only_at_first: frozenset[str]) -> None:
        """Check for a stale result, on each other set of values until one passes.

        A rival may rely on a structure in its inputs that one set lacks.
        """
        failures = []
        for values in self._entry.other_values():
            try:
                with _reported_as(Fault.STALE, f"on {values} at the same addresses"):
                    fresh = self._checked(values)[1]
            except WrongResult as error:
                failures.append(error)
                continue
            self._other = values
            if failures:
                self._entry.remarks = (*self._entry.remarks, f"it is right on {values}, but {failures[0]}")
            if (
                skipped := only_at_first & fresh.names - self._checked(values)[1].names
                if only_at_first
                else ()
            ):
                raise WrongResult(
                    f"it skips {_short_kernel_name(min(skipped))} when its inputs' values repeat, as they do "
                    "while it is timed; if that work is rightly done once, do it before the call",
                    Fault.STALE,
                )
            return
        if failures:
            raise failures[0]

    def _check_allocations(self) -> None:
        entry = self._entry
        _prepare(entry, GIVEN)
        memories = []

        def guarded() -> object:
            with guarded_allocations(self._observer.device) as made:
                returned = entry.call()
            memories.extend(made)
            return returned

        try:
            returned = self._observer.observe(guarded, self._announce, entry.may_compile).returned
        # It ran before, so the guarding is at fault: a guarded tensor cannot grow, for one.
        except Exception as error:
            self._observer.synchronize()
            why = str(error).partition("\n")[0]
            entry.remarks = (*entry.remarks, f"the tensors that it allocates could not be guarded ({why})")
            return
        check_guards(memories)
        entry.check_memory(returned)
        with _reported_as(Fault.REPEAT, "in a later call, with all new memory poisoned"):
            self._compared(returned, GIVEN)

    def _check_complete(self, seconds: float) -> None:
        if not self._observer.sees_launches:
            return
        entry, is_recorded = self._entry, False
        for hold in hold_lengths(seconds):
            entry.reset()
            call = partial(call_while_held, entry.call, hold)
            held = held_call(self._observer.observe(call, self._announce, may_compile=False).launched or ())
            if held.late:
                raise WrongResult(
                    f"{_short_kernel_name(held.late[0].name)} runs on another stream or thread, and the call "
                    "does not wait for it; "
                    "end the call with torch.cuda.current_stream().wait_stream(the other stream)",
                    Fault.COMPLETE,
                )
            if held.is_recorded and held.is_on_one_stream:
                return
            is_recorded |= held.is_recorded
        if not is_recorded:
            entry.remarks = (*entry.remarks, "CUPTI lost records, so unawaited work could not be looked for")

    def _review(self, returned: object, launched: Sequence[Activity] | None) -> None:
        """Check one timed call: its memory, its values if there is time, and its kernels."""
        self._timed_calls += 1
        self._timing_began = self._timing_began or time.perf_counter()
        self._entry.check_memory(returned, is_timed=True)
        allowed = _FREE_SECONDS + _SHARE_FOR_COMPARING * (time.perf_counter() - self._timing_began)
        if self._seconds_comparing <= allowed:
            with _reported_as(Fault.REPEAT, f"in timed call {self._timed_calls}"):
                self._check_timed_values(returned)
        # The timer turns to events if CUPTI loses a record.
        if launched is not None:
            self._traced_calls += 1
            self._timed_kernels.update(kernels := signatures(launched))
            if missing := self._needed - kernels:
                raise WrongResult(
                    f"timed call {self._timed_calls} left out {_short_kernel_name(min(missing)[0])}",
                    Fault.REPEAT,
                )

    def _check_timed_values(self, returned: object) -> None:
        if (GIVEN, self._entry.fingerprint(returned)) not in self._passed:
            self._announce(False)
            start = time.perf_counter()
            self._entry.check_values(returned)
            self._seconds_comparing += time.perf_counter() - start


def check_one_call(entry: Contestant) -> Check:
    """The checks of a single call. They suffice for a cubin in the simulator, which keeps no state."""
    _prepare(entry, GIVEN)
    returned = entry.call()
    entry.check_memory(returned)
    return entry.check_values(returned)


def _prepare(entry: Contestant, values: str) -> None:
    entry.load(values)
    entry.reset()
    entry.poison()


@contextmanager
def _reported_as(fault: Fault, when: str) -> Iterator[None]:
    """Report wrong values or types as this `fault` instead, since the rival was right before."""
    try:
        yield
    except WrongResult as error:
        if error.check not in (Fault.VALUES, Fault.TYPE):
            raise
        raise WrongResult(f"{when}, {error}", fault) from None


def _short_kernel_name(kernel: str) -> str:
    return short_name(demangle([kernel])[kernel])
