"""A rough time for one of torch's operations, whose code is not at hand: from its bytes and FLOPs alone."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from xbackend.analysis.steps.roofs import peak_gflops
from xbackend.analysis.steps.usual_times import estimate_error
from xbackend.analysis.steps.work import FP32, FP64, arithmetic_on
from xbackend.model.card import Card, Constants
from xbackend.model.code.cost import Limiter, PredictedTime, WorkDone, in_sequence

# Waits for DRAM that nothing hides: for the code, for the first data, and for the last.
_ROUND_TRIPS = 3


@dataclass(frozen=True)
class LibraryCall:
    name: str
    read_bytes: int = 0
    written_bytes: int = 0
    # Those of a product, their type as `Counts.flops` names it, and the share of its peak that they reach.
    flops: int = 0
    flops_type: str = ""
    peak_share: float = 1.0
    # False where bytes and FLOPs do not decide the time, as in a sort or a histogram.
    is_estimable: bool = True
    # The type of a product's factors.
    dtype: str = ""
    # The share of DRAM's pace that its kind of kernel reaches.
    pace: float = 1.0


def estimate(call: LibraryCall, card: Card) -> PredictedTime:
    values = card.values
    # A launch ends before its last writes reach DRAM.
    leaving = max(0.0, call.written_bytes - values.l2_dirty_share * values.l2_bytes)
    is_mixed = call.read_bytes and leaving
    share = (
        values.dram_mixed_share
        if is_mixed
        else values.dram_write_share
        if leaving
        else values.dram_read_share
    )
    busy_us = {
        Limiter.DRAM: (call.read_bytes + leaving) / (values.dram_gb_s * share * call.pace * 1e3),
        Limiter.L2: (call.read_bytes / values.l2_read_gb_s + call.written_bytes / values.l2_write_gb_s) / 1e3,
    }
    if call.flops:
        flops_type = arithmetic_on(card.arch, call.flops_type, call.dtype)
        unit = _unit_of(flops_type, values)
        busy_us[unit] = call.flops / (peak_gflops(flops_type, values) * call.peak_share * 1e3)
    first_read_ns = values.l2_latency / values.clock_ghz + values.dram_latency_ns if call.read_bytes else 0
    floor_us = values.launch_us + _ROUND_TRIPS * first_read_ns / 1e3
    busiest = max(busy_us, key=busy_us.__getitem__)
    time_us = math.ceil(1e3 * (floor_us + busy_us[busiest])) / 1e3
    fmas = call.flops // 2
    return PredictedTime(
        gpu=card.name,
        calibrated=card.calibrated,
        time_us=time_us,
        estimated_us=time_us,
        error=estimate_error(card),
        limiter=busiest if busy_us[busiest] > floor_us else Limiter.LAUNCH,
        dram_bytes=call.read_bytes + call.written_bytes,
        l2_bytes=call.read_bytes + call.written_bytes,
        busy_us={unit: round(each, 3) for unit, each in busy_us.items() if each},
        work=WorkDone(launches=1, fmas=fmas, tensor_fmas=fmas if Limiter.TENSOR in busy_us else 0),
    )


def predict_zeroing(size_bytes: int, card: Card) -> PredictedTime:
    """The time to clear a tensor. Its bytes are all that there is to know, so the card's own band holds."""
    return replace(
        estimate(LibraryCall("zero_", written_bytes=size_bytes), card), estimated_us=0.0, error=card.error
    )


def _unit_of(flops_type: str, values: Constants) -> Limiter:
    if flops_type == FP64 and 2 * values.fp64_lanes >= values.tensor_fp64_flops:
        return Limiter.FP64
    return Limiter.FP32 if flops_type == FP32 else Limiter.TENSOR


def with_estimates(
    times: Iterable[PredictedTime], calls: Sequence[LibraryCall], card: Card
) -> tuple[PredictedTime | None, str]:
    """The time of these launches and calls, one after another. Or None, and why."""
    if unknown := list(dict.fromkeys(each.name for each in calls if not each.is_estimable)):
        return None, f"the time of {', '.join(unknown[:4])} does not follow from bytes and FLOPs"
    parts = [*times, *(estimate(each, card) for each in calls)]
    if not parts:
        return None, "it launches nothing"
    whole = in_sequence(parts)
    # A short fill beside a long kernel widens the band only by its share.
    error = sum(each.error * each.time_us for each in parts) / whole.time_us
    return replace(whole, error=round(error, 3)), ""
