"""Numba kernels with one hazard each, which a closure's constant, the data or the launch mends."""

import math
from collections.abc import Iterator
from random import Random
from typing import Any

from numba import cuda, float32, float64, int32, uint32

from benchmarks.counts.cases import below, normal, zeros
from benchmarks.counts.kernels.in_numba import MILLION, launch
from benchmarks.times.pairing import numba_twins
from benchmarks.times.plan import Fix


def dew_points(fixed: bool) -> Any:
    real = float32 if fixed else float64

    @cuda.jit
    def dew_points(warmth: Any, humidity: Any, y: Any) -> None:
        i = cuda.grid(1)
        gamma = math.log(real(0.01) + humidity[i]) + real(17.62) * warmth[i] / (real(243.12) + warmth[i])
        y[i] = real(243.12) * gamma / (real(17.62) - gamma)

    return dew_points


def edge_differences(fixed: bool) -> Any:
    index = uint32 if fixed else int32

    @cuda.jit
    def edge_differences(values: Any, heads: Any, tails: Any, y: Any) -> None:
        i = cuda.grid(1)
        y[i] = values[index(heads[i])] - values[index(tails[i])]

    return edge_differences


def moving_frames(fixed: bool) -> Any:
    @cuda.jit
    def moving_frames(frames: Any, y: Any) -> None:
        if fixed:
            column, row = cuda.grid(2)
        else:
            row, column = cuda.grid(2)
        before, now, after = frames[0, row, column], frames[1, row, column], frames[2, row, column]
        y[row, column] = min(abs(now - before), abs(after - now))

    return moving_frames


def small_products(fixed: bool) -> Any:
    width = 32 + fixed

    @cuda.jit
    def small_products(a: Any, y: Any) -> None:
        """Each block multiplies a matrix of 32x32 by its transpose."""
        tile = cuda.shared.array((32, width), float32)
        column, row, batch = cuda.threadIdx.x, cuda.threadIdx.y, cuda.blockIdx.x
        tile[row, column] = a[batch, row, column]
        cuda.syncthreads()
        total = float32(0)
        for k in range(32):
            total += tile[row, k] * tile[column, k]
        y[batch, row, column] = total

    return small_products


def log_likelihood(fixed: bool) -> Any:
    @cuda.jit
    def log_likelihood(x: Any, mean: Any, total: Any) -> None:
        off = x[cuda.grid(1)] - mean
        term = float32(-0.5) * off * off
        if fixed:
            for step in range(5):
                term += cuda.shfl_down_sync(0xFFFFFFFF, term, 16 >> step)
        if not fixed or cuda.laneid == 0:
            cuda.atomic.add(total, 0, term)

    return log_likelihood


def rolled(fixed: bool) -> Any:
    @cuda.jit
    def wide(x: Any, y: Any, width: Any, shift: Any) -> None:
        for k in range(4):
            i = (4 * cuda.blockIdx.x + k) * 256 + cuda.threadIdx.x
            y[i] = x[i // width * width + (i + shift) % width]

    @cuda.jit
    def narrow(x: Any, y: Any, width: Any, shift: Any) -> None:
        for k in range(4):
            i = uint32((4 * cuda.blockIdx.x + k) * 256 + cuda.threadIdx.x)
            row, column = uint32(i // uint32(width)), uint32(uint32(i + shift) % uint32(width))
            y[i] = x[uint32(row * uint32(width) + column)]

    return narrow if fixed else wide


@cuda.jit
def amortise(months: Any, balances: Any) -> None:
    i = cuda.grid(1)
    balance, left = balances[i], months[i]
    while left > 0:
        balance = max(balance * float32(1.004) - float32(0.005), float32(0))
        left = int32(left - 1)
    balances[i] = balance


@cuda.jit
def leapfrog(places: Any, speeds: Any, step: Any) -> None:
    i = cuda.grid(1)
    speed = speeds[i] - step * places[i]
    speeds[i] = speed
    places[i] += step * speed


def fixes(random: Random, arch: str) -> Iterator[Fix]:
    n, side = random.randrange(16, 32) * MILLION, 256 * random.randrange(12, 20)
    x, y, unit = normal(n), zeros(n), below(1, n, dtype="float32")
    yield numba_twins("fp64", arch, dew_points, n, 256, unit, unit, y)
    ends = below(n, n // 4)
    yield numba_twins("negative-index", arch, edge_differences, n // 4, 256, x, ends, ends, y)
    frames = normal(3, side, side), zeros(side, side)
    yield numba_twins("uncoalesced", arch, moving_frames, (side, side), (32, 8), *frames)
    batch = normal(n // 4096, 32, 32)
    yield numba_twins("bank-conflict", arch, small_products, (n // 128, 32), (32, 32), batch, batch)
    yield numba_twins("contended-atomic", arch, log_likelihood, n // 32, 256, x, 0.1, zeros(1))
    yield numba_twins("wide-index", arch, rolled, n // 4, 256, normal(n + 1000), y, 1000, 137)
    faulty, fixed = (
        launch(arch, amortise, n // 8, 256, below(480, n // 8, fill=fill), unit)
        for fill in ("uniform", "sorted")
    )
    yield Fix("divergence", faulty, fixed)
    faulty, fixed = (launch(arch, leapfrog, n // 2, block, x, x, 0.01) for block in (32, 256))
    yield Fix("small-blocks", faulty, fixed)
