"""Findings about idle time and compiling, each beside a harmless look-alike."""

from dataclasses import replace

import pytest

from tests.analysis.steps.helpers import CARD, X, savings
from tests.traces import H100
from xbackend.analysis.steps.profile import profile_of
from xbackend.errors import UsageError
from xbackend.model.steps.timeline import (
    Call,
    Caller,
    Cause,
    DeviceEvent,
    EventKind,
    Interruption,
    RecordedStep,
    Timeline,
)


@pytest.mark.parametrize("host_us", [50, 300])
def test_a_wait_saves_what_removing_it_saves(profiled, host_us):
    def body(waits):
        return lambda trace: (waits and trace.item(), trace.pause(host_us))

    with_wait, without = profiled(body(True)), profiled(body(False))
    assert savings(with_wait) == {"host-wait": pytest.approx(with_wait.step_us - without.step_us, rel=0.15)}
    assert not without.findings


def test_a_pageable_copy(profiled):
    def body(memory, time_us):
        def copy(trace):
            with trace.operation("aten::copy_", X, X):
                trace.copy(f"Memcpy HtoD ({memory} -> Device)", 1 << 26, time_us, memory == "Pageable")

        return copy

    assert savings(profiled(body("Pageable", 6000))) == {"pageable-copy": pytest.approx(4660, rel=0.02)}
    assert not profiled(body("Pinned", 1340)).findings


def test_short_kernels_are_launch_bound_only_while_the_gpu_waits_for_them(profiled):
    def body(launches):
        def tiny(trace):
            for _ in range(launches):
                trace.run("mine::tiny", time_us=2)
                trace.pause(12)

        return tiny

    profile = profiled(body(400))
    assert savings(profile) == {"launch-bound": pytest.approx(profile.idle_us, rel=0.2)}
    assert not profiled(body(15)).findings


def test_one_long_gap_is_the_hosts_own_work(profiled):
    profile = profiled(lambda trace: trace.pause(5000))
    assert savings(profile) == {"host-work": pytest.approx(profile.idle_us, rel=0.01)}


def steps_with(*interruptions):
    """A timeline of steps of 100 us, each with one of these tuples of interruptions."""
    steps, start = [], 0.0
    for own in interruptions:
        held_us = sum(each.time_us or 0 for each in own)
        event = DeviceEvent(EventKind.KERNEL, "kernel", start + held_us, 100, Call("mine::work"))
        steps.append(RecordedStep(start, start := event.end_us, (event,), own))
    return profile_of(Timeline(gpu=H100["name"], steps=tuple(steps)), CARD, "steps")


PLACE = Call("compile", caller=Caller("model.py:7"))
FIRST = Interruption(Cause.COMPILING, 0, PLACE, 9e6)
AGAIN = Interruption(Cause.COMPILING, 0, PLACE, 4e6, "size mismatch at index 0", is_repeat=True)


def test_compiling_is_set_apart_and_only_later_recompiles_cost_a_step():
    early = steps_with((FIRST,), (AGAIN,), (), ())
    assert [each.set_apart for each in early.steps] == ["compiling", "compiling", "", ""]
    assert (early.step_us, savings(early)) == (100, {"recompile": 0})
    (found,) = steps_with((FIRST,), (), (AGAIN,), (), (AGAIN,)).findings
    assert (found.saves_us, found.source) == (2e6, "model.py:7")
    assert "size mismatch" in found.message


def test_a_graph_break_that_was_told_while_compiling_is_a_finding():
    (found,) = steps_with((FIRST, Interruption(Cause.GRAPH_BREAK, 0, PLACE, reason="print")), ()).findings
    assert (found.rule, found.source) == ("graph-break", "model.py:7")


def test_a_slow_first_step_is_a_warm_up_and_no_work_is_an_error():
    slow = Interruption(Cause.LOADING, 0, PLACE, 900)
    assert [each.set_apart for each in steps_with((slow,), (), ()).steps] == ["warm-up", "", ""]
    assert savings(steps_with((slow,), (slow,), (slow,))) == {"data-loading": 898}
    with pytest.raises(UsageError, match="no work"):
        steps_with()


def test_a_launch_bound_stretch_is_placed_at_its_short_kernels(profiled):
    def body(trace):
        with trace.frame("model.py", 120), trace.module("Router_0"):
            for _ in range(1000):
                trace.run("mine::tiny", time_us=1)
                trace.pause(12)
        with trace.frame("model.py", 130):
            trace.run("mine::long", time_us=5000)

    (found,) = profiled(body).findings
    assert (found.rule, found.source, found.module) == ("launch-bound", "model.py:120", "Block.Router")


def test_long_work_on_the_host_after_a_wait_is_named_beside_the_wait(profiled):
    found = savings(profiled(lambda trace: (trace.item(), trace.pause(100_000))))
    assert found == {"host-work": pytest.approx(100_000, rel=0.01), "host-wait": pytest.approx(750, rel=0.1)}


def test_short_gaps_between_queued_kernels_are_not_the_hosts(profiled):
    def body(trace):
        for _ in range(50):
            trace.run("mine::long", time_us=60)
            trace.gpu_free += 5

    assert not profiled(body).findings


def test_a_cheap_synchronize_is_no_finding(profiled):
    assert not profiled(lambda trace: trace.synchronize()).findings


def test_a_recompile_without_a_time_has_no_price():
    untimed = replace(AGAIN, time_us=None)
    assert savings(steps_with((FIRST,), (), (untimed,), (untimed,))) == {"recompile": None}


def test_idle_time_in_a_trace_with_stacks_has_a_warning(profiled):
    def warns(pause_us, **options):
        return any("stacks slows" in each for each in profiled(lambda t: t.pause(pause_us), **options).notes)

    assert (warns(5000), warns(0), warns(5000, stacks=False)) == (True, False, False)
