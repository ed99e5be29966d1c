"""How the records of a held call are read. tests/gpu has real streams."""

import pytest

from xbackend.judge.unawaited import HeldCall, held_call, hold_lengths
from xbackend.measure.own_kernels import HOLD, SPIN
from xbackend.profiling.trace import KERNEL, Activity, Placement

CALLERS, OTHER = 7, 13


def ran(name, start_us, time_us, stream=CALLERS):
    return Activity(
        KERNEL,
        name,
        time_us,
        start_ns=1000 * start_us,
        placement=Placement(stream=stream),
    )


HELD = ran(HOLD, 1, 500, 9)


def test_work_that_ends_after_the_marker_starts_is_late():
    work = ran("work", 502, 20, OTHER)
    assert held_call([HELD, ran(SPIN, 60, 1), work]).late == [work]


@pytest.mark.parametrize("stream", [CALLERS, OTHER])
def test_only_work_on_the_callers_stream_is_in_time_for_certain(stream):
    held = held_call([HELD, ran("work", 502, 20, stream), ran(SPIN, 523, 1)])
    assert held == HeldCall([], is_recorded=True, is_on_one_stream=stream == CALLERS)


@pytest.mark.parametrize(
    "rest",
    [
        [ran("work", 502, 20)],
        [ran("work", 502, 20), ran(SPIN, 0, None, 0)],
        [ran(SPIN, 60, 1), ran("work", 0, None, 0)],
    ],
)
def test_a_lost_record_neither_clears_a_call_nor_blames_it(rest):
    held = held_call([HELD, *rest])
    assert not held.is_recorded and not held.late


@pytest.mark.parametrize("seconds", [0, 1e-5, 1e-3, 0.0124, 0.1, 60])
def test_the_holds_start_short_and_end_long(seconds):
    holds = list(hold_lengths(seconds))
    assert holds[0] <= 0.02 and 0.1 <= holds[-1] < 0.4 and len(holds) <= 5
