"""Savings in steps whose host times are known, against the same steps played with the change."""

import random
from dataclasses import replace

import pytest

from tests.analysis.steps.helpers import CARD, NARROW, X, savings
from tests.traces import tensor
from xbackend.analysis.steps.pace import NO_LAUNCHES, SAME_LAUNCHES, TRACING_US, pace_of
from xbackend.analysis.steps.profile import profile_of
from xbackend.analysis.steps.timed_calls import timed_calls
from xbackend.model.steps.timeline import (
    Call,
    Caller,
    Cause,
    DeviceEvent,
    EventKind,
    Interruption,
    ModuleName,
    RecordedStep,
    Timeline,
)

WAIT = Call("aten::_local_scalar_dense")


def launch(time_us, host_us, call=None, name="kernel"):
    return DeviceEvent(EventKind.KERNEL, name, 0.0, time_us, call or Call("mine::work"), host_us=host_us)


def played(events, waits=(), steps=4):
    """The later of these steps, launch by launch."""
    host_us = device_us = 0.0
    found = []
    for _ in range(steps + 2):
        start_us, placed, held = device_us, [], []
        for position, each in enumerate(events):
            if position in waits:
                held.append(Interruption(Cause.WAIT, position, WAIT, max(1e-3, device_us - host_us)))
                host_us = max(host_us, device_us)
            host_us += each.host_us
            placed.append(replace(each, start_us=max(host_us, device_us) + 1.3))
            device_us = placed[-1].end_us
        found.append(RecordedStep(start_us, device_us, tuple(placed), tuple(held)))
    return tuple(found[2:])


def profiled(steps):
    return profile_of(Timeline(gpu="H100", steps=steps), CARD, "steps")


@pytest.mark.parametrize("seed", range(20))
def test_a_saving_is_that_of_the_step_played_with_the_change(seed):
    pick = random.Random(seed)
    events = [launch(pick.choice((2, 5, 60)), pick.uniform(5, 10 + 2 * seed)) for _ in range(200)]
    waits, chosen = pick.sample(range(100), seed % 3), range(120, 120 + pick.randrange(1, 60))
    step = played([replace(each, host_us=each.host_us + TRACING_US) for each in events], waits)[-1]
    before = played(events, waits)[-1]
    calls = timed_calls(step)[chosen.start : chosen.stop]
    halved = [replace(e, time_us=e.time_us / 2) if at in chosen else e for at, e in enumerate(events)]
    for host, kept_share, changed in (
        (SAME_LAUNCHES, 0.5, halved),
        (NO_LAUNCHES, 0.0, events[: chosen.start] + events[chosen.stop :]),
    ):
        after = played(changed, waits)[-1]
        saves_us = pace_of(step).saving_us(calls, (1 - kept_share) * sum(e.time_us for e in calls), host)
        assert saves_us == pytest.approx(
            before.end_us - before.start_us - after.end_us + after.start_us, abs=80
        )


@pytest.mark.parametrize(("host_us", "saves_us"), [(5, 2150), (30, 1100), (60, 0)])
def test_a_faster_matmul_saves_only_until_the_host_sets_the_pace(host_us, saves_us):
    host_us += TRACING_US
    head = Call("aten::mm", (tensor(8192, 768), tensor(768, 50257)))
    events = [launch(3100, host_us, head, NARROW), *(launch(9, host_us) for _ in range(100))]
    (found,) = (each for each in profiled(played(events)).findings if each.rule == "misaligned-matmul")
    assert found.saves_us == pytest.approx(saves_us, rel=0.05)
    assert found.saves_kernels_us == pytest.approx(2150, rel=0.05)
    assert ("wait for the host" in found.message) == (saves_us < 2000)


@pytest.mark.parametrize(("stalled_steps", "rules"), [(1, []), (5, ["host-work"])])
def test_a_stall_is_a_finding_only_if_it_recurs_at_its_place(stalled_steps, rules):
    def step(number):
        events = [launch(100, None) for _ in range(10)]
        stalled = 3 if number < stalled_steps else 4 + number
        events = [
            replace(e, start_us=1e4 * number + 100 * at + 900 * (at >= stalled))
            for at, e in enumerate(events)
        ]
        return RecordedStep(events[0].start_us, events[-1].end_us, tuple(events))

    assert list(savings(profiled(tuple(map(step, range(5)))))) == rules


@pytest.mark.parametrize(("inner_calls", "is_whole"), [(2, True), (8, False)])
def test_compiling_a_class_is_priced_with_the_runs_in_its_submodules(inner_calls, is_whole):
    def run(count, *classes):
        caller = Caller(modules=tuple(ModuleName(each.lower(), each) for each in ("Net", *classes)))
        return [launch(44, None, Call("aten::tanh", (X,), caller=caller)) for _ in range(count)]

    def findings(events):
        steps = played([replace(each, host_us=0.0) for each in events])
        return {each.module: each for each in profiled(steps).findings}

    alone = findings(run(5, "Block"))["net.block"]
    both = findings([*run(5, "Block"), launch(44, None), *run(inner_calls, "Block", "Act")])
    assert both["net.block"].saves_us == pytest.approx(
        alone.saves_us + is_whole * both["net.block.act"].saves_us, abs=1
    )
    assert ("to Block," in both["net.block"].change) == is_whole


@pytest.mark.parametrize(("untraced_us", "idle_us"), [(10, 0), (20, 1000)])
def test_the_tracers_own_time_is_no_finding(untraced_us, idle_us):
    steps = played([launch(8.7, untraced_us + TRACING_US) for _ in range(100)])
    assert savings(profiled(steps)).get("launch-bound", 0) == pytest.approx(idle_us, abs=80)


def test_compiling_a_part_of_a_replayed_graph_costs_the_host_nothing():
    events = [launch(44, 0.0 if at else 100.0, Call("aten::tanh", (X,))) for at in range(10)]
    (found,) = profiled(played([replace(each, is_in_graph=True) for each in events])).findings
    assert found.saves_us == pytest.approx(452 - 100, abs=10)
