"""Numba kernels that stream, stencils and atomics."""

import math
from collections.abc import Iterator
from random import Random
from typing import Any

from numba import cuda
from numpy import float32

from benchmarks.counts.cases import below, blocks, normal, zeros
from benchmarks.times.families import (
    ATOMICS,
    MILLION,
    STENCIL,
    STREAMING,
    THOUSAND,
    family,
    plane,
)
from benchmarks.times.pending import Pending, numba_launch

_TILES = (32, 8), (8, 32), (128, 1), (8, 4), (1, 128)


@cuda.jit
def haversine(places: Any, distances: Any) -> None:
    for i in range(cuda.grid(1), distances.size, cuda.gridsize(1)):
        north, east = math.sin(float32(0.5) * places[i, 0]), math.sin(float32(0.5) * places[i, 1])
        chord = north * north + float32(0.6) * math.cos(places[i, 0]) * east * east
        distances[i] = float32(12742) * math.asin(math.sqrt(chord))


@family(STREAMING, 16 * THOUSAND, 32 * MILLION)
def _haversine(n: int, random: Random) -> Iterator[Pending]:
    for most, block in ((n, 256), (n, 32), (132 * 2048, 512), (132 * 128, 128)):
        yield numba_launch(haversine, min(n, most), block, below(1, n, 2, dtype="float32"), zeros(n))


@cuda.jit
def to_planes(image: Any, planes: Any) -> None:
    x, y = cuda.grid(2)
    if y < image.shape[0] and x < image.shape[1]:
        for colour in range(3):
            planes[colour, y, x] = float32(image[y, x, colour]) * float32(0.017) - float32(2)


@family(STREAMING, 32 * THOUSAND, 24 * MILLION)
def _to_planes(size: int, random: Random) -> Iterator[Pending]:
    width, height = plane(size, random)
    for block in _TILES:
        arrays = below(256, height, width, 3, dtype="uint8"), zeros(3, height, width)
        yield numba_launch(to_planes, (width, height), block, *arrays)


@cuda.jit
def life(before: Any, after: Any) -> None:
    x, y = cuda.grid(2)
    height, width = before.shape
    if y < height and x < width:
        count = 0
        for dy in range(-1, 2):
            for dx in range(-1, 2):
                count += before[(y + dy) % height, (x + dx) % width]
        after[y, x] = count == 3 or (count == 4 and before[y, x] == 1)


@family(STENCIL, 32 * THOUSAND, 32 * MILLION)
def _life(size: int, random: Random) -> Iterator[Pending]:
    width, height = plane(size, random)
    for block in _TILES:
        arrays = below(2, height, width, dtype="uint8"), zeros(height, width, dtype="uint8")
        yield numba_launch(life, (width, height), block, *arrays)


@cuda.jit
def gray_scott(u: Any, v: Any, next_u: Any, next_v: Any) -> None:
    x, y = cuda.grid(2)
    if 0 < y < u.shape[0] - 1 and 0 < x < u.shape[1] - 1:
        reaction = u[y, x] * v[y, x] * v[y, x]
        around_u = u[y - 1, x] + u[y + 1, x] + u[y, x - 1] + u[y, x + 1]
        around_v = v[y - 1, x] + v[y + 1, x] + v[y, x - 1] + v[y, x + 1]
        next_u[y, x] = float32(0.16) * around_u + float32(0.32) * u[y, x] - reaction + float32(0.04)
        next_v[y, x] = float32(0.08) * around_v + float32(0.58) * v[y, x] + reaction


@family(STENCIL, 32 * THOUSAND, 24 * MILLION)
def _gray_scott(size: int, random: Random) -> Iterator[Pending]:
    width, height = plane(size, random, random.choice([1, 64]))
    for block in _TILES:
        yield numba_launch(gray_scott, (width, height), block, *[normal(height, width)] * 4)


@cuda.jit
def joint_histogram(a: Any, b: Any, counts: Any) -> None:
    for i in range(cuda.grid(1), a.size, cuda.gridsize(1)):
        cuda.atomic.add(counts, (a[i], b[i]), 1)


@family(ATOMICS, 32 * THOUSAND, 24 * MILLION)
def _joint_histogram(n: int, random: Random) -> Iterator[Pending]:
    bins = random.choice([16, 64, 256])
    first = below(bins, n, fill=random.choice(["uniform", "skewed"]), dtype="uint8")
    arrays = first, below(bins, n, dtype="uint8"), zeros(bins, bins, dtype="int32")
    for most, block in ((n, 256), (n, 32), (132 * 1024, 256), (4096, 128)):
        yield numba_launch(joint_histogram, min(n, most), block, *arrays)


@cuda.jit
def push_ranks(starts: Any, targets: Any, ranks: Any, sums: Any) -> None:
    node = cuda.blockIdx.x * cuda.blockDim.y + cuda.threadIdx.y
    if node < ranks.size:
        for edge in range(starts[node] + cuda.threadIdx.x, starts[node + 1], cuda.blockDim.x):
            cuda.atomic.add(sums, targets[edge], ranks[node])


@family(ATOMICS, 4 * THOUSAND, MILLION)
def _push_ranks(nodes: int, random: Random) -> Iterator[Pending]:
    edges = nodes * random.randrange(6, 24)
    starts = below(edges, nodes + 1, fill=random.choice(["even rows", "uneven rows"]))
    for lanes in (1, 4, 32):
        arrays = starts, below(nodes, edges), normal(nodes), zeros(nodes)
        yield numba_launch(
            push_ranks, (blocks(nodes, 128 // lanes) * lanes, 1), (lanes, 128 // lanes), *arrays
        )
