"""Launches of products.cu."""

from collections.abc import Iterator
from random import Random

from benchmarks.counts.cases import Case, below, normal, zeros
from benchmarks.counts.kernels.in_cuda import covering, launch
from benchmarks.times.families import (
    ATTENTION,
    MATMUL,
    THOUSAND,
    family,
    product_shape,
    whole,
)


@family(MATMUL, 256, 6000)
def gemm_int8(side: int, random: Random) -> Iterator[Case]:
    m, n, k = product_shape(side, random, 128)
    values = below(127, m, k, dtype="int8"), below(127, n, k, dtype="int8"), zeros(m, n, dtype="int32"), n, k
    for each, stages, pad in ((4, 2, 1), (4, 3, 0), (2, 4, 1), (2, 2, 0), (1, 3, 1)):
        yield launch(f"gemm_int8<{each}, {stages}, {pad}>", (n // 32 // each, m // 32 // each), 128, *values)


@family(MATMUL, 128, 2200)
def gemm_complex(side: int, random: Random) -> Iterator[Case]:
    m, n, k = product_shape(side, random, 128)
    values = normal(k, m, 2), normal(k, n, 2), zeros(m, n, 2), m, n, k
    for each, depth in ((4, 16), (8, 8), (2, 32), (1, 16), (4, 4)):
        yield launch(f"gemm_complex<{each}, {depth}>", (n // 16 // each, m // 16 // each), 256, *values)


@family(ATTENTION, 128, 6 * THOUSAND)
def sigmoid_attention(size: int, random: Random) -> Iterator[Case]:
    n, heads = whole(size, 128), random.choice([12, 24, 48])
    x = normal(heads, n, 64, dtype="float16")
    values = x, x, x, zeros(heads, n, 64, dtype="float16"), n
    for keys, pad, warps in ((64, 1, 8), (64, 1, 4), (64, 0, 4), (16, 1, 2), (128, 1, 8)):
        yield launch(f"sigmoid_attention<{keys}, {pad}>", (n // 16 // warps, heads), 32 * warps, *values)


@family(ATTENTION, THOUSAND, 400 * THOUSAND)
def graph_attention(size: int, random: Random) -> Iterator[Case]:
    n, degree = whole(size, 256), random.choice([5, 10, 16])
    neighbours = below(n, n * degree, fill=random.choice(["uniform", "nearby"]))
    x = normal(n, 64)
    values = x, x, x, neighbours, zeros(n, 64), degree
    for lanes, width, block in ((16, 4, 256), (32, 1, 128), (4, 4, 128), (1, 4, 64), (32, 2, 32)):
        yield covering(f"graph_attention<{lanes}, {width}>", n * lanes, block, *values)
