"""Numba kernels that reduce, compute in FP64, multiply and attend."""

import math
from collections.abc import Iterator
from random import Random
from typing import Any

from numba import cuda
from numpy import float32

from benchmarks.counts.cases import below, normal, zeros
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
def unit_rows(x: Any, y: Any) -> None:
    row, lane = cuda.grid(1) // 32, cuda.laneid
    total = float32(0)
    for i in range(lane, x.shape[1], 32):
        total += x[row, i] * x[row, i]
    for step in range(5):
        total += cuda.shfl_xor_sync(0xFFFFFFFF, total, 1 << step)
    scale = float32(1) / math.sqrt(total)
    for i in range(lane, x.shape[1], 32):
        y[row, i] = x[row, i] * scale


@family(REDUCTION, 64 * THOUSAND, 48 * MILLION)
def _unit_rows(size: int, random: Random) -> Iterator[Pending]:
    width = random.choice([96, 384, 1536])
    rows = whole(size / width, 16)
    for block in (32, 128, 512):
        yield numba_launch(unit_rows, 32 * rows, block, normal(rows, width), zeros(rows, width))


@cuda.jit
def column_ranges(x: Any, ranges: Any) -> None:
    column, part = cuda.grid(2)
    if column < x.shape[1]:
        low, high = float32(1e30), float32(-1e30)
        for row in range(part, x.shape[0], ranges.shape[0]):
            low, high = min(low, x[row, column]), max(high, x[row, column])
        ranges[part, column] = high - low


@family(REDUCTION, 128 * THOUSAND, 64 * MILLION)
def _column_ranges(size: int, random: Random) -> Iterator[Pending]:
    width, height = plane(size, random)
    for parts, block in ((1, (128, 1)), (8, (32, 8)), (64, (128, 2)), (64, (4, 64))):
        yield numba_launch(column_ranges, (width, parts), block, normal(height, width), zeros(parts, width))


@cuda.jit
def kepler(means: Any, eccentricities: Any, anomalies: Any) -> None:
    for i in range(cuda.grid(1), means.size, cuda.gridsize(1)):
        angle, e = means[i], eccentricities[i]
        for _ in range(20):
            step = (angle - e * math.sin(angle) - means[i]) / (1 - e * math.cos(angle))
            angle -= step
            if abs(step) < 1e-10:
                break
        anomalies[i] = angle


@family(FP64, 8 * THOUSAND, 16 * MILLION)
def _kepler(n: int, random: Random) -> Iterator[Pending]:
    arrays = [below(top, n, dtype="float64") for top in (6, random.uniform(0.2, 0.8), 1)]
    for most, block in ((n, 128), (n, 32), (132 * 1024, 512), (132 * 64, 64)):
        yield numba_launch(kepler, min(n, most), block, *arrays)


@cuda.jit
def kernel_density(samples: Any, points: Any, parts: Any) -> None:
    i, part = cuda.grid(2)
    if i < points.size:
        total = 0.0
        for j in range(part, samples.size, parts.shape[0]):
            total += math.exp(-2 * (points[i] - samples[j]) ** 2)
        parts[part, i] = total


@family(FP64, 512, 2 * MILLION)
def _kernel_density(n: int, random: Random) -> Iterator[Pending]:
    samples = normal(random.randrange(200, 800), dtype="float64")
    for parts, block in ((1, (128, 1)), (4, (32, 1)), (8, (32, 8)), (1, (512, 1))):
        arrays = samples, normal(n, dtype="float64"), zeros(parts, n, dtype="float64")
        yield numba_launch(kernel_density, (n, parts), block, *arrays)


@cuda.jit
def squared_distances(a: Any, b: Any, c: Any) -> None:
    column, row = cuda.grid(2)
    if row < c.shape[0] and column < c.shape[1]:
        total = float32(0)
        for k in range(a.shape[1]):
            apart = a[row, k] - b[k, column]
            total += apart * apart
        c[row, column] = total


@family(MATMUL, 96, 1800)
def _squared_distances(side: int, random: Random) -> Iterator[Pending]:
    m, n, k = product_shape(side, random, 1)
    for block in ((32, 8), (16, 16), (2, 64), (256, 1)):
        yield numba_launch(squared_distances, (n, m), block, normal(m, k), normal(k, n), zeros(m, n))


_MOST_KEYS = 1024


@cuda.jit
def attention_row(q: Any, k: Any, v: Any, y: Any) -> None:
    """A block for each query."""
    weights = cuda.shared.array(_MOST_KEYS, float32)
    row, head, n, depth = cuda.blockIdx.x, cuda.blockIdx.y, k.shape[1], k.shape[2]
    for j in range(cuda.threadIdx.x, n, cuda.blockDim.x):
        score = float32(0)
        for d in range(depth):
            score += q[head, row, d] * k[head, j, d]
        weights[j] = math.exp(float32(0.1) * score)
    cuda.syncthreads()
    for d in range(cuda.threadIdx.x, depth, cuda.blockDim.x):
        total, result = float32(0), float32(0)
        for j in range(n):
            total += weights[j]
            result += weights[j] * v[head, j, d]
        y[head, row, d] = result / total


@family(ATTENTION, 48, _MOST_KEYS)
def _attention_row(n: int, random: Random) -> Iterator[Pending]:
    # The long launch of a product is beyond its family's largest size.
    n = min(n, _MOST_KEYS)
    heads, depth = random.choice([4, 12]), random.choice([32, 64])
    for block in (32, 64, 256):
        yield numba_launch(attention_row, (n * block, heads), block, *[normal(heads, n, depth)] * 4)
