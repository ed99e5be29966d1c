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
    plane,
    whole,
)


@family(REDUCTION, 128 * THOUSAND, 96 * MILLION)
def row_argmax(size: int, random: Random) -> Iterator[Case]:
    width = random.choice([100, 1000, 4096])
    rows = whole(size / width, 256)
    for lanes, block in ((32, 256), (8, 128), (1, 128), (32, 32)):
        yield covering(f"row_argmax<{lanes}>", rows * lanes, block, normal(rows, width), zeros(rows), width)


@family(REDUCTION, 512 * THOUSAND, 96 * MILLION)
def channel_moments(size: int, random: Random) -> Iterator[Case]:
    channels, area = random.choice([(64, 3136), (256, 784), (512, 196)])
    batch = whole(size / channels / area, 4)
    for parts, block in ((1, 512), (4, 256), (batch, 128), (1, 64)):
        arrays = normal(batch, channels, area), zeros(parts, channels, 2)
        yield launch("channel_moments", (channels, parts), block, *arrays, batch, area)


@family(REDUCTION, 256 * THOUSAND, 96 * MILLION)
def matrix_vector(size: int, random: Random) -> Iterator[Case]:
    width, rows = plane(size, random, 256)
    for lanes, block in ((32, 128), (8, 256), (2, 64), (1, 256)):
        values = normal(rows, width), normal(width), zeros(rows), width // 4
        yield covering(f"matrix_vector<{lanes}>", rows * lanes, block, *values)


@family(REDUCTION, 64, 48 * THOUSAND)
def row_prefix(size: int, random: Random) -> Iterator[Case]:
    rows = whole(size, 8)
    for each, block in ((1, 256), (4, 128), (32, 256), (2, 32)):
        yield covering(f"row_prefix<{each}>", 32 * rows, block, below(100, rows, 1024), zeros(rows, 1024))


@family(REDUCTION, 2 * THOUSAND, 100 * THOUSAND)
def chamfer(size: int, random: Random) -> Iterator[Case]:
    n = whole(size, 1024)
    for each, block in ((1, 128), (4, 64), (2, 512), (8, 128)):
        yield covering(f"chamfer<{each}>", n // each, block, normal(n, 4), normal(n, 4), zeros(n), n)


@family(ATOMICS, 16 * THOUSAND, 8 * MILLION)
def deposit(n: int, random: Random) -> Iterator[Case]:
    side = random.choice([128, 512, 2048])
    cells = below(side * (side - 1) - 1, n, fill=random.choice(["uniform", "sorted", "nearby"]))
    values = cells, below(1, n, 2, dtype="float32"), zeros(side, side), side, n
    for grid, block in ((blocks(n, 256), 256), (528, 256), (32, 128), (blocks(n, 32), 32)):
        yield launch("deposit", grid, block, *values)


@family(ATOMICS, 16 * THOUSAND, 8 * MILLION)
def squared_error(n: int, random: Random) -> Iterator[Case]:
    for level, most in ((0, n), (1, n), (2, n), (2, 528), (0, 264)):
        grid = min(most, blocks(n, 256))
        yield launch(f"squared_error<{level}>", grid, 256, normal(n), normal(n), zeros(1), n)


@family(ATOMICS, 32 * THOUSAND, 8 * MILLION)
def cluster_sums(n: int, random: Random) -> Iterator[Case]:
    count = random.choice([16, 100, 512])
    values = below(100, n, 4), below(count, n), zeros(count, 4), count, n
    for private, most in ((1, 264), (1, n), (0, n), (1, 1056)):
        yield launch(f"cluster_sums<{private}>", min(most, blocks(n, 256)), 256, *values)


@family(ATOMICS, 256, 64 * THOUSAND)
def embedding_gradient(size: int, random: Random) -> Iterator[Case]:
    n, width, rows = whole(size, 256), random.choice([128, 384, 768]), random.randrange(8_000, 50_000)
    values = normal(n, width), below(rows, n, fill=random.choice(["uniform", "skewed"])), zeros(rows, width)
    for lanes in (128, 32, 4, 1):
        yield covering(f"embedding_gradient<{lanes}>", n * lanes, 128, *values, width)


@family(FP64, 4 * THOUSAND, 2 * MILLION)
def lennard_jones(n: int, random: Random) -> Iterator[Case]:
    reach = random.choice([64, 2000])
    places, forces = below(10, n + reach + 1, 3, dtype="float64"), zeros(n, 3, dtype="float64")
    for by_rank, block in ((1, 128), (0, 128), (1, 1024), (0, 32)):
        yield covering(f"lennard_jones<{by_rank}>", n, block, places, below(reach, n, 32), forces, n)


@family(FP64, 4 * THOUSAND, 2 * MILLION)
def lorenz(size: int, random: Random) -> Iterator[Case]:
    n, steps = whole(size, 1024), random.randrange(100, 2000)
    for each, block in ((1, 128), (4, 64), (1, 1024), (4, 256)):
        yield covering(f"lorenz<{each}>", n // each, block, normal(n, 3, dtype="float64"), steps)


@family(FP64, 128 * THOUSAND, 24 * MILLION)
def tridiagonal(size: int, random: Random) -> Iterator[Case]:
    length = random.choice([32, 100, 256])
    n = whole(size / length, 512)
    arrays = [below(1, n, length, dtype="float64")] * 3
    for block, apart, step in ((64, 1, n), (512, 1, n), (64, length, 1), (256, length, 1)):
        yield covering("tridiagonal", n, block, *arrays, length, apart, step)
