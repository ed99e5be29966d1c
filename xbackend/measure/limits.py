"""What this GPU can do at best, by the same timer as everything else."""

from collections.abc import Callable

import torch

from xbackend.measure.own_kernels import FMAS_FOR_EACH_TRIP, multiply_and_add
from xbackend.measure.timer import COLD, Rival, Timer
from xbackend.model.record import Device, Limits

_COPY_BYTES = 256 << 20
_BLOCKS_FOR_EACH_SM, _THREADS, _TRIPS = 12, 256, 64
_MATRIX = 8192, 8192, 4096


def measure_limits(timer: Timer, device: Device) -> Limits:
    def rate(work: int, call: Callable[[], object]) -> float:
        """In units of 10^9 a second."""
        call()
        return round(work / timer.device_times([Rival(call)], COLD)[0].timing.median_us / 1e3, 1)

    source, target = torch.randn(2, _COPY_BYTES // 4, dtype=torch.float32, device="cuda")
    copy = rate(2 * _COPY_BYTES, lambda: target.copy_(source))
    blocks = _BLOCKS_FOR_EACH_SM * device.multiprocessors
    flops = 2 * FMAS_FOR_EACH_TRIP * _TRIPS * _THREADS * blocks
    fp32 = rate(flops, lambda: multiply_and_add(blocks, _THREADS, _TRIPS, target.data_ptr()))
    # Random values: zeros draw less power, and so allow a higher clock than real work gets.
    rows, columns, inner = _MATRIX
    a, b = (torch.randn(size, inner, dtype=torch.float16, device="cuda") for size in (rows, columns))
    product = target.view(torch.float16)[: rows * columns].view(rows, columns)
    tensor = rate(2 * rows * columns * inner, lambda: torch.mm(a, b.t(), out=product))
    return Limits(copy, fp32, tensor)
