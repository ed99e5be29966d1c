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


@family(STREAMING, 32 * THOUSAND, 32 * MILLION)
def adam_step(size: int, random: Random) -> Iterator[Case]:
    n = whole(size, 4)
    values = normal(n), normal(n), normal(n), below(1, n, dtype="float32"), n
    for width, block, most in ((4, 256, n), (1, 256, n), (1, 64, n), (4, 512, 264), (1, 128, 132)):
        yield launch(f"adam_step<{width}>", min(most, blocks(n // width, block)), block, *values)


@family(STREAMING, 64 * THOUSAND, 48 * MILLION)
def rotary(size: int, random: Random) -> Iterator[Case]:
    n = whole(size, pairs := 64 * random.choice([12, 32, 40]))
    for width, block in ((4, 256), (1, 256), (2, 1024), (1, 32)):
        arrays = normal(2 * n, dtype="float16"), zeros(2 * n, dtype="float16")
        yield covering(f"rotary<{width}>", n // width, block, *arrays, pairs, n)


@family(STREAMING, 128 * THOUSAND, 64 * MILLION)
def unpack_nibbles(size: int, random: Random) -> Iterator[Case]:
    n = whole(size, 64)
    values = below(256, n, dtype="uint8"), normal(n // 64), zeros(2 * n, dtype="float16"), n
    for width, block in ((4, 256), (1, 128), (1, 1024), (16, 128)):
        yield covering(f"unpack_nibbles<{width}>", n // width, block, *values)


@family(STREAMING, 16 * THOUSAND, 10 * MILLION)
def split_records(size: int, random: Random) -> Iterator[Case]:
    n = whole(size, 1024)
    for staged, block in ((1, 256), (0, 256), (1, 1024), (0, 32)):
        values = normal(n, 7), zeros(7, n), n
        yield covering(f"split_records<{staged}>", n, block, *values, shared=28 * block * staged)


@family(STREAMING, 128 * THOUSAND, 64 * MILLION)
def enlarge(size: int, random: Random) -> Iterator[Case]:
    width, height = plane(size, random, 2)
    for block in ((32, 8), (128, 2), (8, 8), (2, 128), (32, 32)):
        arrays = normal(height // 2 + 2, width // 2 + 2), zeros(height, width)
        yield covering("enlarge", (width, height), block, *arrays, width, height)


@family(STREAMING, 256, 100 * THOUSAND)
def lookup_rows(n: int, random: Random) -> Iterator[Case]:
    width, rows = random.choice([256, 768, 1024]), random.randrange(30_000, 100_000)
    values = normal(rows, width, dtype="float16"), below(rows, n), zeros(n, width, dtype="float16"), width, n
    for halves, block in ((8, (32, 8)), (1, (256, 1)), (2, (32, 4)), (1, (4, 32))):
        yield launch(f"lookup_rows<{halves}>", blocks(n, block[1]), block, *values)


@family(STREAMING, 32 * THOUSAND, 8 * MILLION)
def image_to_columns(size: int, random: Random) -> Iterator[Case]:
    side = random.choice([14, 28, 57, 112])
    n = whole(size, side * side)
    for by_pixel, block in ((1, 256), (0, 256), (0, 64), (1, 1024)):
        threads = n if by_pixel else 9 * n
        yield covering(f"image_to_columns<{by_pixel}>", threads, block, normal(n), zeros(9 * n), side, n)


@family(STREAMING, 64 * THOUSAND, 16 * MILLION)
def bloom_lookup(n: int, random: Random) -> Iterator[Case]:
    words = random.choice([n // 64, n, 4 * n])
    values = below(n, n, fill="permutation"), below(1 << 30, words), zeros(n, dtype="uint8"), words, n
    for each, block in ((1, 256), (4, 256), (1, 32), (8, 64)):
        yield covering(f"bloom_lookup<{each}>", blocks(n, each), block, *values)


@family(STENCIL, 64, 448)
def wave_step(size: int, random: Random) -> Iterator[Case]:
    side = whole(size, 32)
    arrays = [normal(side + 8, side + 8, side + 8)] * 2
    for block, depth in (((32, 8), 32), ((32, 8), 1), ((16, 16), side), ((4, 32), 8), ((32, 2), 16)):
        yield covering("wave_step", (side, side, side // depth), block, *arrays, side, depth)


@family(STENCIL, 256 * THOUSAND, 96 * MILLION)
def sobel(size: int, random: Random) -> Iterator[Case]:
    width, height = plane(size, random, 8)
    arrays = below(256, height + 2, width + 2, dtype="uint8"), zeros(height, width, dtype="uint8")
    for rows, block in ((8, (128, 2)), (1, (32, 8)), (4, (32, 4)), (1, (8, 8))):
        yield covering(f"sobel<{rows}>", (width, height // rows), block, *arrays, width, height)


@family(STENCIL, 64 * THOUSAND, 48 * MILLION)
def fir_filter(size: int, random: Random) -> Iterator[Case]:
    n = whole(size, 128 * 120)
    for each in (1, 3, 5, 8):
        yield launch(f"fir_filter<{each}>", n // (128 * each), 128, normal(n + 64), normal(64), zeros(n))


@family(STENCIL, 16 * THOUSAND, 8 * MILLION)
def lattice_boltzmann(size: int, random: Random) -> Iterator[Case]:
    shape = plane(size, random, random.choice([1, 32]))
    arrays = below(1, 9, *shape, dtype="float32"), zeros(9, *shape)
    for planar, block in ((1, (128, 1)), (1, (16, 16)), (0, (32, 8)), (1, (4, 32))):
        yield covering(f"lattice_boltzmann<{planar}>", shape, block, *arrays, *shape)


@family(STENCIL, 32 * THOUSAND, 32 * MILLION)
def median_5x5(size: int, random: Random) -> Iterator[Case]:
    width, height = plane(size, random)
    for block in ((32, 8), (16, 2), (32, 32), (1, 128)):
        arrays = normal(height + 4, width + 4), zeros(height, width)
        yield covering("median_5x5", (width, height), block, *arrays, width, height)


@family(STENCIL, 24, 8 * THOUSAND)
def depthwise(planes: int, random: Random) -> Iterator[Case]:
    for rows, height in ((1, 4), (2, 4), (7, 8), (4, 1)):
        arrays = normal(planes, 62, 62), normal(planes, 49), zeros(planes, 56, 56)
        yield launch(f"depthwise<{rows}>", (planes, 56 // rows // height), (56, height), *arrays)
