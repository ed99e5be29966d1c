"""Launches of sums.cu."""

from collections.abc import Iterator
from random import Random

from benchmarks.counts.cases import Case, below, blocks, normal, zeros
from benchmarks.counts.kernels.in_cuda import covering, launch
from benchmarks.times.families import (
    ATOMICS,
    FP64,
    MILLION,
    REDUCTION,
    THOUSAND,
    family,
    whole,
)


@family(REDUCTION, 64 * THOUSAND, 72 * MILLION)
def softmax_gradient(size: int, random: Random) -> Iterator[Case]:
    rows = whole(size / (width := random.choice([512, 2048, 5000, 32_000])), 1)
    values = normal(rows, width), normal(rows, width), zeros(rows, width), width
    for each, block in ((4, 128), (4, 512), (1, 256), (1, 1024), (1, 32)):
        yield launch(f"softmax_gradient<{each}>", rows, block, *values)


@family(REDUCTION, 512, 96 * THOUSAND)
def match_descriptors(size: int, random: Random) -> Iterator[Case]:
    n, count = whole(size, 256), whole(min(size, random.randrange(1000, 6000)), 32)
    values = below(1 << 30, n, 8), below(1 << 30, count, 8), zeros(n, dtype="uint32"), count
    for lanes, block in ((1, 256), (1, 64), (8, 128), (32, 256)):
        yield covering(f"match_descriptors<{lanes}>", n * lanes, block, *values)


@family(REDUCTION, 512, 2 * MILLION)
def route_tokens(size: int, random: Random) -> Iterator[Case]:
    n = whole(size, 256)
    for lanes, block in ((8, 128), (32, 256), (1, 128), (16, 1024), (32, 32)):
        yield covering(
            f"route_tokens<{lanes}>", n * lanes, block, normal(n, 64), zeros(n, 4, dtype="int32"), zeros(n, 4)
        )


@family(ATOMICS, 16 * THOUSAND, 16 * MILLION)
def count_by_key(n: int, random: Random) -> Iterator[Case]:
    distinct = max(THOUSAND, n // random.choice([2, 16, 256]))
    bits = distinct.bit_length() + 1
    table = zeros(1 << bits, dtype="uint32")
    values = below(distinct, n), table, table, bits, n
    for block, most in ((256, n), (32, n), (512, 528), (128, 132)):
        yield launch("count_by_key", min(most, blocks(n, block)), block, *values)


@family(ATOMICS, THOUSAND, 40 * THOUSAND)
def pair_distances(size: int, random: Random) -> Iterator[Case]:
    n = whole(size, 512)
    arrays = below(1, n, 4, dtype="float32"), zeros(256, dtype="uint32")
    for copies, block, others in (
        (1, 256, 256),
        (8, 256, 512),
        (32, 512, 512),
        (1, 64, 32),
        (4, 128, n // 4),
    ):
        yield launch(f"pair_distances<{copies}>", (n // block, n // others), block, *arrays, others)


@family(ATOMICS, 16 * THOUSAND, 32 * MILLION)
def splat_points(n: int, random: Random) -> Iterator[Case]:
    width, height = random.choice([(640, 480), (1920, 1080), (3840, 2160)])
    values = below(1, n, 4, dtype="float32"), zeros(height, width, dtype="uint64"), width, height, n
    for block, most in ((256, n), (32, n), (1024, 264), (64, 132)):
        yield launch("splat_points", min(most, blocks(n, block)), block, *values)


@family(FP64, 64, 48 * THOUSAND)
def element_gradient(n: int, random: Random) -> Iterator[Case]:
    arrays = normal(n, 512, dtype="float64"), normal(64, dtype="float64"), zeros(3, n, 512, dtype="float64")
    for layers, pad in ((8, 1), (8, 0), (1, 0), (2, 1), (1, 1)):
        yield launch(f"element_gradient<{layers}, {pad}>", n, (8, 8, 8 // layers), *arrays)


@family(FP64, 8 * THOUSAND, 11 * MILLION)
def riemann_flux(n: int, random: Random) -> Iterator[Case]:
    values = below(1, 5 * n, dtype="float64"), zeros(5 * n, dtype="float64"), n
    for planar, block in ((1, 128), (0, 128), (1, 512), (0, 32), (1, 32)):
        yield covering(f"riemann_flux<{planar}>", n, block, *values)
