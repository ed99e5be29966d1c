"""The recorder's log and the tracer's records, joined. Both are made up here."""

import itertools
import random

from hypothesis import given
from hypothesis import strategies as st

from xbackend.model.steps.timeline import Call, Caller, Cause, Interruption
from xbackend.profiling.trace import KERNEL, MEMCPY, MEMSET, Activity, HostWait, Placement
from xbackend.recording.alignment import LaunchIdentity, aligned, common_subsequence
from xbackend.recording.attribution import Attribution
from xbackend.recording.joining import host_times_us, in_launch_order, joined_steps, recorded_steps
from xbackend.recording.log import LoggedStep, MarkedCall, MarkedInterruption, StepLog


class MadeUpRun:
    """Each launch takes 10 us and starts 30 us after the one before. Kernels are named `name:grid`."""

    def __init__(self):
        self.numbers, self.activities, self.captured, self.waits = itertools.count(1), [], [], []
        self.steps, self.calls, self.interruptions, self.captures, self.allocations = [], [], [], [], []

    def mark(self):
        return next(self.numbers)

    def launch(self, text, number=None, graph=0, into=None):
        name, _, grid = text.partition(":")
        kind = {"Memset": MEMSET, "Memcpy DtoD": MEMCPY, "Memcpy DtoH": MEMCPY}.get(name, KERNEL)
        sizes = {"grid": (int(grid or 1), 1, 1), "block": (32, 1, 1)} if kind == KERNEL else {}
        placement = Placement(number or self.mark(), graph=graph, bytes=0 if sizes else 64)
        launch = Activity(
            kind, name, 10.0, start_ns=30_000 * len(self.activities), placement=placement, **sizes
        )
        (self.activities if into is None else into).append(launch)

    def call(self, name, *kernels, into=None):
        first = self.mark()
        for each in kernels:
            self.waits.append(HostWait(self.mark(), 5000, 1)) if each == "wait" else self.launch(
                each, into=into
            )
        self.calls.append(MarkedCall(Call(name), first, self.mark()))

    def end_step(self, *timed, set_apart=""):
        for each in timed:
            self.waits.append(HostWait(self.mark(), 7000, 1)) if each == "wait" else self.launch(each)
        own = tuple(self.calls), tuple(self.interruptions)
        self.steps.append(LoggedStep(*own, self.mark(), 0, 0, set_apart, is_described=not timed))
        self.calls, self.interruptions = [], []

    def joined(self):
        log = StepLog(tuple(self.steps), captures=tuple(self.captures), allocations=tuple(self.allocations))
        steps = joined_steps(
            log, in_launch_order(self.activities), self.waits, Attribution(log, self.captured, str)
        )
        return recorded_steps(steps, 0, {each.name: each.name for each in self.activities}, {}, {})


def operations(step):
    return [each.call and each.call.name for each in step.events]


@given(st.text("abc", max_size=12), st.text("abc", max_size=12))
def test_the_common_subsequence_is_a_longest_one(first, second):
    lengths = [0] * (len(second) + 1)
    for letter in first:
        row = [0]
        for position, other in enumerate(second):
            row.append(lengths[position] + 1 if letter == other else max(row[-1], lengths[position + 1]))
        lengths = row
    pairs = common_subsequence(first, second)
    assert len(pairs) == lengths[-1] and all(first[here] == second[there] for here, there in pairs)
    assert all(a[0] < b[0] and a[1] < b[1] for a, b in itertools.pairwise(pairs))


def test_layers_stay_apart_when_each_has_a_difference():
    seeded = random.Random(1)
    layer = [LaunchIdentity(seeded.choice("abcdef"), (seeded.randrange(3),)) for _ in range(40)]
    known = [*layer[:25], LaunchIdentity("copy", ()), *layer[25:]] * 24
    found = aligned(known, layer * 24)
    assert found == [41 * number + each + (each >= 25) for number in range(24) for each in range(40)]


def test_a_timed_step_takes_its_calls_and_waits_from_the_described_one():
    run = MadeUpRun()
    run.call("mm", "Memset", "gemm:8")
    run.call("clone", "copy")
    run.call("nonzero", "count", "wait", "write")
    run.call("add", "add_out_of_place")
    run.call("mm2", "gemm:16")
    run.end_step(set_apart="warm-up")
    run.end_step("Memset", "gemm:9", "count", "wait", "write", "add_in_place", "gemm:16", "new", "gemm:8")
    described, timed = run.joined()
    assert operations(timed) == ["mm", "mm", "nonzero", "nonzero", "add", "mm2", None, "mm"]
    assert timed.events[0].call is timed.events[1].call is not timed.events[-1].call
    waits = [
        (each.position, each.time_us, each.call.name)
        for step in (described, timed)
        for each in step.interruptions
    ]
    assert waits == [(4, 5.0, "nonzero"), (3, 7.0, "nonzero")]
    assert (timed.start_us, timed.end_us) == (described.end_us, described.end_us + 8 * 30)


def test_a_wait_counts_only_in_the_steps_that_made_it():
    run = MadeUpRun()
    run.call("item", "Memcpy DtoH", "wait")
    run.call("mm", "gemm")
    run.end_step(set_apart="warm-up")
    run.end_step("gemm")
    run.end_step("gemm", "gemm", "Memcpy DtoH", "wait")
    waits = [[(each.position, each.call.name) for each in step.interruptions] for step in run.joined()]
    assert waits == [[(1, "item")], [], [(3, "item")]]


def test_trials_are_left_out_and_a_described_step_has_no_idle_time():
    run = MadeUpRun()
    first, start = run.mark(), run.mark()
    run.launch("tuned:1")
    run.launch("tuned:2")
    tuning = Interruption(Cause.AUTOTUNING, 0, Call("triton.autotune"), 900.0)
    run.interruptions.append(MarkedInterruption(tuning, start, run.mark()))
    run.launch("tuned:2")
    run.calls.append(MarkedCall(Call("tuned"), first, run.mark()))
    run.allocations.append(MarkedCall(Call("aten::empty", caller=Caller("a.py:3")), mark := run.mark(), mark))
    run.launch("void mine(float*)")
    run.end_step()
    (step,) = run.joined()
    assert operations(step) == ["tuned", "mine"] and step.events[1].call.caller.source == "a.py:3"
    assert step.end_us - step.start_us == 20 and step.interruptions == (tuning,)


def test_a_replay_takes_the_calls_of_its_own_capture():
    run = MadeUpRun()
    for calls in (
        (("mm", "gemm:8"), ("clone",), ("relu", "map")),
        (("mm_backward", "gemm:4"), ("mask", "map")),
    ):
        first = run.mark()
        for name, *kernels in calls:
            run.call(f"aten::{name}", *kernels, into=run.captured)
        run.captures.append((first, run.mark()))
    run.end_step(set_apart="capturing a graph")
    forward, backward = ("Memset", "gemm:8", "Memcpy DtoD", "map"), ("map", "gemm:4")
    for graph, kernels in ((1, forward), (1, forward), (2, backward)):
        number = run.mark()
        for each in kernels:
            run.launch(each, number, graph)
    run.end_step("wait")
    step = run.joined()[1]
    names = [each.removeprefix("aten::") for each in operations(step)]
    assert names == [*("mm", "mm", "clone", "relu") * 2, "mask", "mm_backward"]
    assert step.events[1].call is not step.events[5].call and all(each.is_in_graph for each in step.events)


def test_the_hosts_time_leaves_out_its_waits_and_a_full_queue():
    calls = {1: (0, 4000), 2: (10_000, 14_000), 4: (90_000, 94_000), 5: (100_000, 900_000)}
    assert host_times_us(calls, [HostWait(3, 70_000, True)]) == {2: 10, 4: 10, 5: 10}
