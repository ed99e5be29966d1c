"""Numba kernels with one hazard each. A closure's constant picks the fix."""

import math
from collections.abc import Iterator
from random import Random
from typing import Any

from numba import cuda, float32, float64, int64, uint32

from benchmarks.counts.cases import below, normal, zeros
from benchmarks.counts.kernels.in_numba import MILLION, launch
from benchmarks.times.pairing import numba_twins
from benchmarks.times.plan import Fix


def softplus(fixed: bool) -> Any:
    real = float32 if fixed else float64

    @cuda.jit
    def softplus(x: Any, y: Any) -> None:
        i = cuda.grid(1)
        y[i] = real(0.5) * math.log(real(1) + math.exp(real(2) * x[i]))

    return softplus


def taken(fixed: bool) -> Any:
    index = uint32 if fixed else int64

    @cuda.jit
    def taken(x: Any, at: Any, y: Any) -> None:
        i = cuda.grid(1)
        y[i] = x[index(at[i])]

    return taken


def with_bias(fixed: bool) -> Any:
    index = uint32 if fixed else int64

    @cuda.jit
    def with_bias(x: Any, bias: Any, y: Any, pixels: Any) -> None:
        i = cuda.grid(1)
        y[i] = x[i] + bias[index(index(index(i) // index(pixels)) % index(bias.size))]

    return with_bias


def brightened(fixed: bool) -> Any:
    @cuda.jit
    def brightened(x: Any, y: Any) -> None:
        fast, slow = cuda.grid(2)
        row, column = (slow, fast) if fixed else (fast, slow)
        y[row, column] = x[row, column] * float32(1.5)

    return brightened


def flipped(fixed: bool) -> Any:
    width = 32 + fixed

    @cuda.jit
    def flipped(x: Any, y: Any) -> None:
        tile = cuda.shared.array((32, width), float32)
        lane, own, across, down = cuda.threadIdx.x, cuda.threadIdx.y, cuda.blockIdx.x, cuda.blockIdx.y
        tile[own, lane] = x[32 * down + own, 32 * across + lane]
        cuda.syncthreads()
        y[32 * across + own, 32 * down + lane] = tile[lane, own]

    return flipped


def counted(fixed: bool) -> Any:
    @cuda.jit
    def counted(x: Any, bins: Any) -> None:
        own, lane = cuda.shared.array(128, uint32), cuda.threadIdx.x
        if fixed:
            own[lane] = 0
            cuda.syncthreads()
        for i in range(cuda.grid(1), x.size, cuda.gridsize(1)):
            if fixed:
                cuda.atomic.add(own, x[i], 1)
            else:
                cuda.atomic.add(bins, x[i], 1)
        if fixed:
            cuda.syncthreads()
            cuda.atomic.add(bins, lane, own[lane])

    return counted


def squared(fixed: bool) -> Any:
    @cuda.jit
    def squared(x: Any, y: Any) -> None:
        if fixed:
            i = 1024 * cuda.blockIdx.x + cuda.threadIdx.x
            a, b, c, d = x[i], x[i + 256], x[i + 512], x[i + 768]
            y[i], y[i + 256], y[i + 512], y[i + 768] = a * a, b * b, c * c, d * d
        else:
            i = cuda.grid(1)
            y[i] = x[i] * x[i]

    return squared


def fixes(random: Random, arch: str) -> Iterator[Fix]:
    n, side = random.randrange(12, 24) * MILLION, 256 * random.randrange(12, 20)
    x, y, image = normal(n), zeros(n), normal(side, side)
    yield numba_twins("fp64", arch, softplus, n, 256, x, y)
    yield numba_twins("negative-index", arch, taken, n, 256, x, below(n, n, fill="nearby"), y)
    yield numba_twins("wide-index", arch, with_bias, n, 256, x, normal(96), y, 3136)
    yield numba_twins("uncoalesced", arch, brightened, (side, side), (16, 16), image, image)
    yield numba_twins("bank-conflict", arch, flipped, (side, side), (32, 32), image, image)
    yield numba_twins(
        "global-atomic",
        arch,
        counted,
        1 << 18,
        128,
        below(128, n, dtype="uint32"),
        zeros(128, dtype="uint32"),
    )
    one, four = squared(False), squared(True)
    yield Fix("one-element", launch(arch, one, n, 256, x, y), launch(arch, four, n // 4, 256, x, y))
    yield Fix("small-blocks", launch(arch, one, n, 64, x, y), launch(arch, one, n, 256, x, y))
