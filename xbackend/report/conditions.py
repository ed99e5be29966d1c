"""The machine's limits, why a time is missing, and whatever makes one less trustworthy."""

from collections.abc import Iterator, Sequence

from xbackend.model.record import Limits, Record, Status, Timing
from xbackend.report.text import count, listed


def limits_text(limits: Limits) -> str:
    return (
        f"copy {limits.copy_gb_s:,.0f} GB/s, FP32 {limits.fp32_gflops / 1e3:,.1f} TFLOP/s, "
        f"tensor cores {limits.tensor_gflops / 1e3:,.0f} TFLOP/s in float16"
    )


def spread_text(timing: Timing) -> str:
    return f"±{50 * timing.spread_us / timing.median_us:.1f}%" if timing.median_us else ""


def why_untimed(record: Record) -> str:
    if record.status not in (Status.COMPILED, Status.OK):
        return record.status.value
    return "no GPU" if record.device is None else "not timed"


def caveats(records: Sequence[Record]) -> Iterator[str]:
    return timing_caveats(
        [each for record in records for each in (record.timing, record.warm_timing) if each]
    )


def timing_caveats(timings: Sequence[Timing]) -> Iterator[str]:
    for why in dict.fromkeys(each.why_events for each in timings if each.method == "events"):
        yield f"Times come from events, and include gaps between launches: {why or 'CUPTI gave no records'}."
    if throttled := [each for each in timings if each.throttled]:
        reasons = listed(
            list(dict.fromkeys(reason for each in throttled for reason in each.throttle_reasons))
        )
        kept = sum(each.throttled_kept for each in throttled)
        fate = f"{count(kept, 'time')} had too few others, and rest on them" if kept else "they are left out"
        samples = count(sum(each.throttled for each in throttled), "sample")
        yield f"The GPU was throttled ({reasons}) during {samples}; {fate}."
    if others := max((each.other_processes or 0 for each in timings), default=0):
        yield f"{count(others, 'other process', 'other processes')} held the GPU, which may disturb times."
