"""Numba kernels that stream, stencils and atomics."""

from collections.abc import Iterator
from random import Random
from typing import Any

from numba import cuda
from numpy import float32, int32

from benchmarks.counts.cases import below, blocks, normal, zeros
from benchmarks.times.families import ATOMICS, MILLION, STENCIL, STREAMING, THOUSAND, family, plane
from benchmarks.times.pending import Pending, numba_launch


@cuda.jit
def calibrate(raw: Any, dark: Any, curve: Any, out: Any) -> None:
    """Takes a detector's dark level from its readings, and interpolates in a response curve."""
    for i in range(cuda.grid(1), raw.size, cuda.gridsize(1)):
        place = max(float32(raw[i]) - dark[i], float32(0)) * float32(curve.size - 2) / float32(4096)
        knot = int32(place)
        out[i] = curve[knot] + (place - float32(knot)) * (curve[knot + 1] - curve[knot])


@family(STREAMING, 16 * THOUSAND, 80 * MILLION)
def _calibrate(n: int, random: Random) -> Iterator[Pending]:
    arrays = (
        below(4096, n, dtype="uint16"),
        below(50, n, dtype="float32"),
        normal(random.choice([33, 1025])),
        zeros(n),
    )
    for most, block in ((n, 256), (n, 32), (n, 1024), (132 * 2048, 256), (64 * 256, 256)):
        yield numba_launch(calibrate, min(n, most), block, *arrays)


@cuda.jit
def red_black(u: Any, source: Any, colour: int) -> None:
    """Over-relaxes the cells of one colour in place."""
    pair, y = cuda.grid(2)
    x = 2 * pair + (y + colour) % 2
    if 0 < y < u.shape[0] - 1 and 0 < x < u.shape[1] - 1:
        around = u[y - 1, x] + u[y + 1, x] + u[y, x - 1] + u[y, x + 1]
        u[y, x] += float32(1.7) * (float32(0.25) * (around - source[y, x]) - u[y, x])


@family(STENCIL, 32 * THOUSAND, 80 * MILLION)
def _red_black(size: int, random: Random) -> Iterator[Pending]:
    width, height = plane(size, random, 2)
    for block in ((32, 8), (16, 16), (256, 1), (32, 32), (2, 32)):
        yield numba_launch(red_black, (width // 2, height), block, *[normal(height, width)] * 2, 1)


@cuda.jit
def hough_votes(points: Any, directions: Any, votes: Any) -> None:
    """Each point of the unit square votes for a line at every angle."""
    first, point = cuda.grid(2)
    if point < points.shape[0]:
        x, y, scale = points[point, 0], points[point, 1], float32(votes.shape[1] // 2 - 1)
        for angle in range(first, votes.shape[0], cuda.blockDim.x):
            distance = x * directions[angle, 0] + y * directions[angle, 1]
            cuda.atomic.add(votes, (angle, int32(distance * scale)), 1)


@family(ATOMICS, 256, 512 * THOUSAND)
def _hough_votes(n: int, random: Random) -> Iterator[Pending]:
    votes = zeros(180, random.choice([512, 2048]), dtype="int32")
    arrays = below(1, n, 2, dtype="float32"), below(1, 180, 2, dtype="float32"), votes
    for across, down in ((1, 256), (32, 8), (180, 1), (4, 16)):
        # A grid is at most 65,535 blocks high, so many points need a taller and narrower block.
        points = max(down, blocks(n, 65_535))
        block = across * down // points, points
        yield numba_launch(hough_votes, (block[0], n), block, *arrays)
