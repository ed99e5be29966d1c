"""Launches of memory.cu."""

from collections.abc import Iterator
from random import Random

from benchmarks.counts.cases import Case, below, blocks, normal, zeros
from benchmarks.counts.kernels.in_cuda import covering, launch
from benchmarks.times.families import (
    MILLION,
    STENCIL,
    STREAMING,
    THOUSAND,
    family,
    plane,
    whole,
)


@family(STREAMING, 64 * THOUSAND, 96 * MILLION)
def nv12_to_rgba(size: int, random: Random) -> Iterator[Case]:
    width, height = plane(size, random, 8)
    frame = below(256, height, width, dtype="uint8"), below(256, height // 2, width, dtype="uint8")
    values = *frame, zeros(height, width, dtype="uint32"), width, height
    for pixels, block in ((4, (32, 8)), (2, (64, 4)), (1, (16, 16)), (1, (32, 1)), (4, (4, 32))):
        yield covering(f"nv12_to_rgba<{pixels}>", (width // pixels, height), block, *values)


@family(STREAMING, 16 * THOUSAND, 24 * MILLION)
def average_shards(size: int, random: Random) -> Iterator[Case]:
    n, count = whole(size, 4), random.choice([2, 4, 8])
    values = normal(count, n), zeros(n), count, n
    for width, block, most in ((4, 256, n), (1, 256, n), (4, 512, 36), (2, 128, 1056), (1, 1024, 132)):
        yield launch(f"average_shards<{width}>", min(most, blocks(n // width, block)), block, *values)


@family(STREAMING, 64 * THOUSAND, 96 * MILLION)
def pixel_shuffle(size: int, random: Random) -> Iterator[Case]:
    side = random.choice([32, 60, 135])
    n = whole(size, 16 * side * side)
    arrays = normal(n, dtype="float16"), zeros(n, dtype="float16")
    for by_output, block in ((1, 256), (0, 256), (1, 1024), (0, 64)):
        yield covering(f"pixel_shuffle<{by_output}>", n, block, *arrays, side, n)


@family(STENCIL, 32, 330)
def yee_step(size: int, random: Random) -> Iterator[Case]:
    side = whole(size, random.choice([1, 32]))
    fields = [normal(3, side, side, side)] * 2
    for block in ((32, 4, 2), (8, 8, 8), (128, 1, 1), (4, 4, 4), (1, 16, 16)):
        yield covering("yee_step", (side, side, side), block, *fields, side)


@family(STENCIL, 32 * THOUSAND, 40 * MILLION)
def bilateral(size: int, random: Random) -> Iterator[Case]:
    width, height = plane(size, random, 32)
    values = normal(height + 6, width + 6), zeros(height, width), width
    for tiled, across, down in ((1, 32, 8), (0, 32, 8), (1, 16, 16), (0, 8, 8), (1, 32, 32), (0, 4, 32)):
        shared = 4 * (across + 6) * (down + 6) * tiled
        yield covering(f"bilateral<{tiled}>", (width, height), (across, down), *values, shared=shared)


@family(STENCIL, 64 * THOUSAND, 64 * MILLION)
def sliding_box(size: int, random: Random) -> Iterator[Case]:
    width, height = plane(size, random, random.choice([1, 32]))
    values = normal(height + 15, width), zeros(height, width), width, height
    for rows, block in ((32, (128, 1)), (8, (32, 8)), (1, (32, 8)), (height, (64, 1)), (128, (256, 1))):
        yield covering("sliding_box", (width, blocks(height, rows)), block, *values, rows)
