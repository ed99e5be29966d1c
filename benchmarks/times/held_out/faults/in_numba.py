"""Numba kernels with one hazard each, which a closure's constant or the launch mends."""

import math
from collections.abc import Iterator
from random import Random
from typing import Any

from numba import cuda, float32, float64, int32, uint32

from benchmarks.counts.cases import below, normal, zeros
from benchmarks.counts.kernels.in_numba import MILLION, launch
from benchmarks.times.pairing import MULTIPROCESSORS, numba_twins
from benchmarks.times.plan import Fix


def tone_mapped(fixed: bool) -> Any:
    real = float32 if fixed else float64

    @cuda.jit
    def tone_mapped(light: Any, gains: Any, y: Any) -> None:
        i = cuda.grid(1)
        exposed = real(1) - math.exp(real(-1.5) * gains[i] * light[i])
        y[i] = real(255) * math.sqrt(exposed)

    return tone_mapped


def correlated(fixed: bool) -> Any:
    real = float32 if fixed else float64

    @cuda.jit
    def correlated(x: Any, taps: Any, y: Any) -> None:
        i, total = cuda.grid(1), real(0)
        for k in range(31):
            total += x[i + k] * taps[k]
        y[i] = total

    return correlated


def wind_speeds(fixed: bool) -> Any:
    @cuda.jit
    def wind_speeds(u: Any, v: Any, y: Any) -> None:
        if fixed:
            column, row = cuda.grid(2)
        else:
            row, column = cuda.grid(2)
        y[row, column] = math.sqrt(u[row, column] * u[row, column] + v[row, column] * v[row, column])

    return wind_speeds


def symmetrised(fixed: bool) -> Any:
    width = 32 + fixed

    @cuda.jit
    def symmetrised(a: Any, y: Any) -> None:
        """Blocks of 32x8."""
        tile = cuda.shared.array((32, width), float32)
        lane, warp = cuda.threadIdx.x, cuda.threadIdx.y
        row, column = 32 * cuda.blockIdx.y, 32 * cuda.blockIdx.x
        for k in range(4):
            tile[warp + 8 * k, lane] = a[column + warp + 8 * k, row + lane]
        cuda.syncthreads()
        for k in range(4):
            own = warp + 8 * k
            y[row + own, column + lane] = a[row + own, column + lane] + tile[lane, own]

    return symmetrised


def grey_levels(fixed: bool) -> Any:
    @cuda.jit
    def grey_levels(image: Any, counts: Any) -> None:
        own, thread = cuda.shared.array(256, int32), cuda.threadIdx.x
        if fixed:
            own[thread] = 0
            cuda.syncthreads()
        for k in range(16):
            level = image[(16 * cuda.blockIdx.x + k) * 256 + thread]
            if fixed:
                cuda.atomic.add(own, level, 1)
            else:
                cuda.atomic.add(counts, level, 1)
        if fixed:
            cuda.syncthreads()
            cuda.atomic.add(counts, thread, own[thread])

    return grey_levels


def shuffled(fixed: bool) -> Any:
    index = uint32 if fixed else int32

    @cuda.jit
    def shuffled(x: Any, order: Any, y: Any) -> None:
        i = cuda.grid(1)
        y[i] = x[index(order[i])]

    return shuffled


@cuda.jit
def soft_threshold(x: Any, y: Any, cut: Any) -> None:
    i, step, n = uint32(cuda.grid(1)), uint32(cuda.gridsize(1)), uint32(x.size)
    while i < n:
        y[i] = math.copysign(max(abs(x[i]) - cut, float32(0)), x[i])
        i = uint32(i + step)


def fixes(random: Random, arch: str) -> Iterator[Fix]:
    n, side = random.randrange(20, 36) * MILLION, 256 * random.randrange(14, 22)
    x, y, unit = normal(n), zeros(n), below(1, n, dtype="float32")
    yield numba_twins("fp64", arch, tone_mapped, n // 2, 256, unit, unit, y)
    yield numba_twins("fp64", arch, correlated, n // 4, 256, x, normal(31), y)
    square, out = normal(side, side), zeros(side, side)
    yield numba_twins("uncoalesced", arch, wind_speeds, (side, side), (16, 16), square, square, out)
    yield numba_twins("bank-conflict", arch, symmetrised, (side, side // 4), (32, 8), square, out)
    image = below(256, n // 4, dtype="uint8")
    yield numba_twins("global-atomic", arch, grey_levels, n // 64, 256, image, zeros(256, dtype="int32"))
    yield numba_twins("negative-index", arch, shuffled, n // 4, 256, x, below(n, n // 4), y)
    part = normal(n // 2)
    faulty, fixed = (
        launch(arch, soft_threshold, 256 * grid, 256, part, y, 0.1) for grid in (32, 8 * MULTIPROCESSORS)
    )
    yield Fix("few-blocks", faulty, fixed)
