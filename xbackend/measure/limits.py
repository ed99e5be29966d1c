"""What this GPU can do at best, by the same timer as everything else."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import torch

from xbackend.errors import ToolError
from xbackend.frontends.inductor import private
from xbackend.measure import own_kernels
from xbackend.measure.sampling import Rule
from xbackend.measure.timer import COLD, Rival, Timer
from xbackend.model.runs.record import Device, Limits

_LEAST_BYTES, _L2_SIZES = 256 << 20, 4
# Whole waves, whether a multiprocessor holds 4, 6 or 8 of these blocks.
_BLOCKS_FOR_EACH_SM, _THREADS = 24, 256
_TRIPS = {"f32": 32, "f16x2": 16, "f64": 8}
_ROWS_FOR_EACH_SM, _ROW_BYTES, _WIDEST = 64, 16384, 8192
# A ceiling is the best of a few samples.
_RULE = Rule(precision=0.01, seconds=0.02, fewest=4, enough=7)
# How far a slope may lie from the plain rate before it is put down to a disturbance.
_MOST_CORRECTION = 1.5

# The least time of a call, in microseconds.
BestTime = Callable[[Callable[[], object]], float]


def measure_limits(timer: Timer, device: Device) -> Limits:
    def best_us(call: Callable[[], object]) -> float:
        call()
        return min(timer.device_times([Rival(call)], COLD, rule=_RULE)[0].timing.samples_us)

    size = max(
        _LEAST_BYTES, _L2_SIZES * device.l2_bytes, _ROWS_FOR_EACH_SM * device.multiprocessors * _ROW_BYTES
    )
    source, target = torch.randn(2, size // 4, dtype=torch.float32, device="cuda")
    memory = _memory_limits(best_us, source, target, device.l2_bytes)
    scalar = partial(_scalar_peak, best_us, device, target.data_ptr())
    # Zeros draw the least power, and so run at a clock that no real data beats.
    product = partial(_product_peak, best_us, device, source.zero_(), target)
    fp16_peak, peaks_8bit = product(torch.float16), []
    for dtype in (torch.float8_e4m3fn, torch.int8):
        # Older GPUs have no FP8.
        with suppress(RuntimeError, ToolError):
            peaks_8bit.append(product(dtype))
    with _tf32():
        tf32 = product(torch.float32)
    fp32, fp64 = scalar("f32"), scalar("f64")
    # Where the hardware's ratio between two units is known, it covers for a kernel that falls short.
    return Limits(
        fp32_gflops=fp32,
        fp64_gflops=fp64,
        fp16_gflops=2 * max(fp32, scalar("f16x2")),
        tensor_gflops=fp16_peak,
        tensor_tf32_gflops=max(fp16_peak / 2, tf32),
        tensor_8bit_gflops=max(2 * fp16_peak, *peaks_8bit, 0),
        tensor_fp64_gflops=max(2 * fp64, product(torch.float64)),
        **memory,
    )


def _rate(work: float, time_us: float) -> float:
    """Work per time, in units of 10^9 a second."""
    return round(work / time_us / 1e3, 1)


def _memory_limits(best_us: BestTime, source: Any, target: Any, l2_bytes: int) -> dict[str, Any]:
    def slope(move: Callable[[int], object], size: int) -> tuple[float, float]:
        """The rate from half this size to all of it, free of a launch's fixed cost; and the whole's time."""
        half_us, whole_us = (best_us(partial(move, each // 4)) for each in (size // 2, size))
        added_us = min(
            max(2 * (whole_us - half_us), whole_us / _MOST_CORRECTION), whole_us * _MOST_CORRECTION
        )
        return _rate(size, added_us), whole_us

    def fill(count: int) -> None:
        target[:count].fill_(1.5)

    size = source.nbytes
    read, _ = slope(lambda count: own_kernels.read(source.data_ptr(), 4 * count), size)
    write, fill_us = slope(fill, size)
    left_in_l2 = min(l2_bytes, max(0, round(size - write * fill_us * 1e3)))
    copy_us = best_us(lambda: target.copy_(source))
    return {
        "copy_gb_s": _rate(2 * size, copy_us),
        "read_gb_s": read,
        "write_gb_s": write,
        "mixed_gb_s": _rate(2 * size - left_in_l2, copy_us),
        # Reads and writes that overlap can pass through L2 as fast as either alone.
        "l2_gb_s": max(read, write, slope(fill, l2_bytes // 2)[0]),
        # With eviction hints, a kernel keeps more there than a plain fill does.
        "l2_kept_bytes": max(left_in_l2, l2_bytes // 2),
    }


def _scalar_peak(best_us: BestTime, device: Device, result_address: int, kind: str) -> float:
    blocks, trips = _BLOCKS_FOR_EACH_SM * device.multiprocessors, _TRIPS[kind]
    flops = 2 * own_kernels.FMAS_FOR_EACH_TRIP * trips * _THREADS * blocks
    return _rate(
        flops, best_us(lambda: own_kernels.multiply_and_add(kind, blocks, _THREADS, trips, result_address))
    )


def _product_peak(best_us: BestTime, device: Device, zeros: Any, target: Any, dtype: Any) -> float:
    result_type = {torch.float8_e4m3fn: torch.bfloat16, torch.int8: torch.int32}.get(dtype, dtype)
    rows = _ROWS_FOR_EACH_SM * device.multiprocessors
    inner, columns = (min(_WIDEST, _ROW_BYTES // each.itemsize) for each in (dtype, result_type))
    a, b = (zeros.view(dtype)[: count * inner].view(count, inner) for count in (rows, columns))
    out = target.view(result_type)[: rows * columns].view(rows, columns)
    one = torch.ones((), dtype=torch.float32, device="cuda")
    calls = {
        torch.float8_e4m3fn: lambda: private.get("float8_product")(
            a, b.t(), one, one, out_dtype=result_type, use_fast_accum=True, out=out
        ),
        torch.int8: lambda: private.get("int8_product")(a, b.t(), out=out),
    }
    return _rate(2 * rows * columns * inner, best_us(calls.get(dtype, lambda: torch.mm(a, b.t(), out=out))))


@contextmanager
def _tf32() -> Iterator[None]:
    matmul = torch.backends.cuda.matmul
    before, matmul.fp32_precision = matmul.fp32_precision, "tf32"
    try:
        yield
    finally:
        matmul.fp32_precision = before
