"""One recording, inside the program's process: the recorder's parts, switched on and off step by step."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import torch

from xbackend.frontends.inductor.private_recording import (
    NAMES,
    keeping_keys_with_modes,
    running_optimizer_hooks,
    uncompiled,
    wrapped_once_loaded,
)
from xbackend.recording import log
from xbackend.recording.callers import Asker
from xbackend.recording.compiled import CompiledCode
from xbackend.recording.launches import OwnLaunches
from xbackend.recording.log import StepLog
from xbackend.recording.notebook import Notebook
from xbackend.recording.observer import DeviceObserver
from xbackend.recording.operations import OperationRecorder
from xbackend.recording.step_marks import MODULE_MARK, OPTIMIZER_MARK, MarkWatcher
from xbackend.recording.steps import Cut, StepPlan, cut_after
from xbackend.recording.stretches import repeated_stretch
from xbackend.recording.values import tensors_in

STRETCH_MARK = "a repeated stretch of operations"
# A script with no other mark is searched for a repeated stretch after this many calls, and each doubling.
_FIRST_SEARCH = 2000
# Until then, a repeat in a script that has an optimizer is taken for the accumulation of gradients.
_MOST_CALLS_BEFORE_A_STEP = 100_000
# A script that runs on to its end is not slowed for more calls than this.
_MOST_CALLS_IN_PASSING = 16_000


class Session:
    """`stop` finishes a script's recording. Without it, whoever runs the program calls `end_step`."""

    def __init__(self, observer: DeviceObserver, stop: Callable[[], None] | None = None) -> None:
        self._observer, self._stop = observer, stop
        self.notebook, self.plan = (
            Notebook(observer),
            StepPlan(observer.steps, observer.launches, observer.mark()),
        )
        self._marks = MarkWatcher(self.notebook, self.end_step, self._maybe_end)
        self._compiled = CompiledCode(self.notebook)
        self._mode = OperationRecorder(self.notebook, self._compiled)
        self.notebook.on_call = self._on_call
        # The threads on whose stack of modes the recorder is. Autograd's threads inherit it.
        self._threads: set[int] = set()
        self._modes_below = (None, NAMES.get("top_mode")())
        self._step_mark, self._next_search = "", _FIRST_SEARCH
        self._possible_mark, self._possible_cuts = "", list[Cut]()
        self._captures: list[tuple[int, int]] = []
        self._capture_start, self._was_describing, self._has_captured = 0, True, False
        self._is_stopped = self._is_over = self._has_switched = False

    @contextmanager
    def active(self) -> Iterator["Session"]:
        with ExitStack() as stack:
            OwnLaunches(self.notebook).watch(stack)
            self._compiled.watch(stack)
            stack.enter_context(running_optimizer_hooks())
            stack.enter_context(keeping_keys_with_modes(lambda: self._has_switched))
            stack.enter_context(wrapped_once_loaded("ctc_loss", self._ctc_loss))
            stack.enter_context(wrapped_once_loaded("begin_capture", self._begin_capture))
            stack.enter_context(wrapped_once_loaded("end_capture", self._end_capture))
            if self._stop:
                self._marks.watch(stack)
            self._push()
            stack.callback(self._pop)
            yield self

    @uncompiled
    def end_step(self, step_mark: str, set_apart: str = "") -> None:
        if self._is_over:
            return
        if step_mark == OPTIMIZER_MARK != self._step_mark:
            self.plan.start_over()
        elif set_apart == log.WARM_UP or step_mark != self._step_mark:
            self.plan.set_all_apart()
        self._step_mark = step_mark
        self.plan.add(self._cut(set_apart), self.notebook.interruptions)
        if self._stop and self.plan.is_done:
            self._is_stopped = True
            self._stop()
            return
        # Above a mode of the user's own, the recorder would be taken off in that mode's place.
        can_describe = threading.get_ident() in self._threads or NAMES.get("top_mode")() in self._modes_below
        if (describes := self.plan.describes_next and can_describe) != self.notebook.is_describing:
            self._describe(describes)
        elif describes:
            self._push()
        self.plan.cuts[-1] = replace(self.plan.cuts[-1], resumed_ns=time.perf_counter_ns())

    def finish(self, has_failed: bool = False) -> StepLog:
        """End the recording, and return all of it. A failure may have left a step half done."""
        notebook, plan = self.notebook, self.plan
        end = self._cut()
        self.leave()
        if not plan.cuts:
            for cut in self._cuts_in_hindsight():
                plan.add(cut, notebook.interruptions)
        if not plan.cuts:
            plan.cuts.append(end)
        elif end.calls > plan.cuts[-1].calls or (self._has_ended_by_itself and end.mark > plan.cuts[-1].mark):
            # A module's call marks where a step starts, so the last one ends with the script.
            is_a_step = self._step_mark.startswith(MODULE_MARK) and all(each.set_apart for each in plan.cuts)
            set_apart = "" if is_a_step and not has_failed else log.AFTERWARDS
            plan.add(replace(end, set_apart=set_apart), notebook.interruptions)
        steps = plan.steps(notebook.calls, notebook.interruptions, has_set_up=bool(self._stop))
        stopped = f"the script was stopped after {len(plan.cuts)} steps, so its code after them did not run"
        notes = (stopped,) if self._is_stopped else ()
        return StepLog(
            steps, self._step_mark, notes, plan.start.mark, tuple(self._captures), tuple(notebook.allocations)
        )

    @property
    def _has_ended_by_itself(self) -> bool:
        return bool(self._stop) and not self._is_stopped

    def _cuts_in_hindsight(self) -> list[Cut]:
        if self._possible_cuts:
            self._step_mark = self._possible_mark
            return self._possible_cuts
        calls, interruptions = self.notebook.calls, self.notebook.interruptions
        bounds = self._stretch()
        self._step_mark = STRETCH_MARK if bounds else ""
        return [cut_after(each, calls, interruptions) for each in bounds[1:]]

    def _stretch(self) -> list[int]:
        bounds = repeated_stretch(calls := self.notebook.calls)
        # A loop inside one call of a model, as over a sequence, is no loop of steps.
        is_inside = bounds and all(each.call.caller.modules for each in calls[bounds[0] : bounds[-1]])
        return [] if is_inside and self._marks.watches_a_model else bounds

    def _cut(self, set_apart: str = "") -> Cut:
        notebook, since = self.notebook, self.plan.cuts[-1].calls if self.plan.cuts else 0
        if notebook.is_describing:
            self._compiled.note_breaks(since)
            notebook.values.forget_freed()
        set_apart, self._has_captured = log.CAPTURING if self._has_captured else set_apart, False
        notebook.last_mark = notebook.mark()
        counts = len(notebook.calls), len(notebook.interruptions)
        return Cut(*counts, notebook.last_mark, time.perf_counter_ns(), set_apart, notebook.is_describing)

    def _maybe_end(self, step_mark: str) -> None:
        self._possible_mark = step_mark
        self._possible_cuts.append(self._cut())

    def _on_call(self, asker: Asker) -> None:
        self._compiled.note_run(asker)
        if not self._stop or self._is_over:
            return
        self._marks.on_call(asker.stack)
        if (count := len(self.notebook.calls)) >= self._next_search:
            self._next_search *= 2
            is_waiting = self._marks.has_optimizer and count < _MOST_CALLS_BEFORE_A_STEP
            has_repeated = (
                not (self.plan.cuts or self._possible_cuts or is_waiting)
                and len(self._stretch()) > self._observer.steps + 1
            )
            if has_repeated or (count >= _MOST_CALLS_IN_PASSING and not self._observer.stops):
                self._is_stopped = True
                self._stop()

    def _describe(self, is_on: bool) -> None:
        self.notebook.is_describing, self._has_switched = is_on, True
        self._observer.describe(is_on)
        self._compiled.watch_launches(is_on)
        self._push() if is_on else self._pop()

    def _push(self) -> None:
        if threading.get_ident() not in self._threads:
            self._threads.add(threading.get_ident())
            self._mode.__enter__()

    def _pop(self) -> None:
        # Under a mode of the user's own it has to stay, and only passes operations on.
        if threading.get_ident() in self._threads and NAMES.get("top_mode")() is self._mode:
            self._threads.remove(threading.get_ident())
            self._mode.__exit__(None, None, None)

    def leave(self) -> None:
        """Note nothing more, at the end or in a forked process such as a DataLoader's worker."""
        self._is_over, self.notebook.is_describing = True, False
        self._pop()

    @uncompiled
    def _ctc_loss(
        self, run: Callable[..., Any], scores: Any, targets: Any, /, *args: Any, **keywords: Any
    ) -> Any:
        """Under a dispatch mode, torch picks an overload that needs the lengths on a real GPU."""
        if not self._observer.launches or any(each.is_cpu for each in tensors_in(args)):
            args = tuple(each.reshape(-1).tolist() if torch.is_tensor(each) else each for each in args)
        return run(scores, targets, *args, **keywords)

    @uncompiled
    def _begin_capture(self, begin: Callable[..., Any], /, *args: Any, **keywords: Any) -> None:
        """A graph's kernels can be described only while it is captured."""
        self._was_describing = self.notebook.is_describing
        if not self._was_describing:
            self._describe(True)
        self._marks.begin_capture()
        begin(*args, **keywords)
        self._capture_start = self.notebook.mark()

    @uncompiled
    def _end_capture(self, end: Callable[..., Any], graph: Any, /) -> None:
        self._captures.append((self._capture_start, self.notebook.mark()))
        self._has_captured |= not self.notebook.thread.is_paused
        try:
            end(graph)
        finally:
            self._marks.end_capture(graph)
            if not self._was_describing:
                self._describe(False)
