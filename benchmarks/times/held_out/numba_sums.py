"""Numba kernels that reduce, compute in FP64, multiply and attend."""

import math
from collections.abc import Iterator
from random import Random
from typing import Any

from numba import cuda
from numpy import float32

from benchmarks.counts.cases import normal, zeros
from benchmarks.times.families import (
    ATTENTION,
    FP64,
    MATMUL,
    MILLION,
    REDUCTION,
    THOUSAND,
    family,
    plane,
    product_shape,
    whole,
)
from benchmarks.times.pending import Pending, numba_launch


@cuda.jit
def correlate_rows(x: Any, signal: Any, out: Any) -> None:
    """A block finds one row's correlation with a standardised signal."""
    sums = cuda.shared.array((3, 1024), float32)
    row, own = cuda.blockIdx.x, cuda.threadIdx.x
    plain = squared = mixed = float32(0)
    for i in range(own, signal.size, cuda.blockDim.x):
        plain += x[row, i]
        squared += x[row, i] * x[row, i]
        mixed += x[row, i] * signal[i]
    sums[0, own], sums[1, own], sums[2, own] = plain, squared, mixed
    step = cuda.blockDim.x // 2
    while step > 0:
        cuda.syncthreads()
        if own < step:
            for which in range(3):
                sums[which, own] += sums[which, own + step]
        step //= 2
    if own == 0:
        out[row] = sums[2, 0] / math.sqrt(float32(signal.size) * sums[1, 0] - sums[0, 0] * sums[0, 0])


@family(REDUCTION, 64 * THOUSAND, 128 * MILLION)
def _correlate_rows(size: int, random: Random) -> Iterator[Pending]:
    rows = whole(size / (width := random.choice([1200, 5000, 20_000])), 1)
    for block in (32, 128, 256, 1024):
        yield numba_launch(
            correlate_rows, rows * block, block, normal(rows, width), normal(width), zeros(rows)
        )


@cuda.jit
def asian_option(shocks: Any, payoffs: Any, steps: int, along: int, between: int) -> None:
    """A path's shocks are `along` apart, and the paths `between`."""
    path = cuda.grid(1)
    if path < payoffs.size:
        price, total = 100.0, 0.0
        for step in range(steps):
            price *= math.exp(0.0002 + 0.02 * shocks[path * between + step * along])
            total += price
        payoffs[path] = max(total / steps - 100.0, 0.0)


@family(FP64, 128 * THOUSAND, 100 * MILLION)
def _asian_option(size: int, random: Random) -> Iterator[Pending]:
    paths = size // (steps := random.choice([12, 52, 252]))
    arrays = normal(paths * steps, dtype="float64"), zeros(paths, dtype="float64")
    for block, strides in (
        (256, (paths, 1)),
        (256, (1, steps)),
        (32, (paths, 1)),
        (64, (1, steps)),
        (512, (paths, 1)),
    ):
        yield numba_launch(asian_option, paths, block, *arrays, steps, *strides)


@cuda.jit
def coulomb_map(atoms: Any, potential: Any) -> None:
    x, y = cuda.grid(2)
    if y < potential.shape[0] and x < potential.shape[1]:
        total = 0.0
        for atom in range(atoms.shape[0]):
            dx, dy, dz = 0.01 * x - atoms[atom, 0], 0.01 * y - atoms[atom, 1], atoms[atom, 2]
            total += atoms[atom, 3] / math.sqrt(dx * dx + dy * dy + dz * dz)
        potential[y, x] = total


@family(FP64, 4 * THOUSAND, 4 * MILLION)
def _coulomb_map(size: int, random: Random) -> Iterator[Pending]:
    width, height = plane(size, random)
    arrays = normal(random.randrange(40, 400), 4, dtype="float64"), zeros(height, width, dtype="float64")
    for block in ((16, 16), (32, 4), (4, 4), (32, 16), (32, 1)):
        yield numba_launch(coulomb_map, (width, height), block, *arrays)


@cuda.jit
def dense_tanh(x: Any, w: Any, bias: Any, y: Any) -> None:
    """A thread has four rows of one column."""
    column, group = cuda.grid(2)
    totals = cuda.local.array(4, float32)
    for i in range(4):
        totals[i] = bias[column]
    for inner in range(w.shape[0]):
        weight = w[inner, column]
        for i in range(4):
            totals[i] += x[4 * group + i, inner] * weight
    for i in range(4):
        y[4 * group + i, column] = math.tanh(totals[i])


@family(MATMUL, 128, 1900)
def _dense_tanh(side: int, random: Random) -> Iterator[Pending]:
    m, n, k = product_shape(side, random, 64)
    for block in ((32, 8), (16, 16), (64, 1), (4, 16), (8, 4)):
        yield numba_launch(dense_tanh, (n, m // 4), block, normal(m, k), normal(k, n), normal(n), zeros(m, n))


@cuda.jit
def additive_attention(queries: Any, keys: Any, mix: Any, out: Any) -> None:
    """A block scores a sequence's states against its query, a warp for each, and then pools them."""
    weights = cuda.shared.array(256, float32)
    batch, own, lane = cuda.blockIdx.x, cuda.threadIdx.x, cuda.laneid
    for step in range(own // 32, keys.shape[1], cuda.blockDim.x // 32):
        score = float32(0)
        for i in range(lane, mix.size, 32):
            score += mix[i] * math.tanh(queries[batch, i] + keys[batch, step, i])
        for level in range(5):
            score += cuda.shfl_down_sync(0xFFFFFFFF, score, 16 >> level)
        if lane == 0:
            weights[step] = math.exp(float32(0.1) * score)
    cuda.syncthreads()
    for i in range(own, mix.size, cuda.blockDim.x):
        total = norm = float32(0)
        for step in range(keys.shape[1]):
            total += weights[step] * keys[batch, step, i]
            norm += weights[step]
        out[batch, i] = total / norm


@family(ATTENTION, 128 * THOUSAND, 128 * MILLION)
def _additive_attention(size: int, random: Random) -> Iterator[Pending]:
    steps, width = random.randrange(30, 200), random.choice([128, 256, 512])
    n = whole(size / steps / width, 1)
    arrays = normal(n, width), normal(n, steps, width), normal(width), zeros(n, width)
    for block in (32, 128, 256, 512):
        yield numba_launch(additive_attention, n * block, block, *arrays)
