"""Launches of products.cu."""

from collections.abc import Iterator
from random import Random

from benchmarks.counts.cases import Case, below, normal, zeros
from benchmarks.counts.kernels.in_cuda import covering, launch
from benchmarks.times.families import (
    ATTENTION,
    FP64,
    MATMUL,
    THOUSAND,
    family,
    product_shape,
    whole,
)


@family(MATMUL, 256, 3500)
def sgemm_nt(side: int, random: Random) -> Iterator[Case]:
    m, n, k = product_shape(side, random, 128)
    for rows, columns, resident in ((8, 8, 2), (4, 4, 2), (8, 4, 1), (2, 2, 4), (8, 8, 4)):
        grid, arrays = (n // 16 // columns, m // 16 // rows), (normal(m, k), normal(n, k), zeros(m, n))
        yield launch(f"sgemm_nt<{rows}, {columns}, {resident}>", grid, 256, *arrays, n, k)


@family(MATMUL, 256, 4096)
def gemm_dp4a(side: int, random: Random) -> Iterator[Case]:
    m, n, k = product_shape(side, random, 128)
    arrays = below(1 << 30, m, k // 4), below(1 << 30, n, k // 4), zeros(m, n)
    for each, pad in ((4, 1), (4, 0), (1, 1), (8, 4)):
        yield launch(f"gemm_dp4a<{each}, {pad}>", (n // 16 // each, m // 16 // each), 256, *arrays, n, k // 4)


@family(MATMUL, 256, 3072)
def gemm_tf32(side: int, random: Random) -> Iterator[Case]:
    m, n, k = product_shape(side, random, 128)
    for each in (1, 2, 4):
        arrays = normal(m, k), normal(n, k), zeros(m, n)
        yield launch(f"gemm_tf32<{each}>", (n // 32 // each, m // 32 // each), 128, *arrays, n, k)


@family(FP64, 128, 2560)
def gemm_fp64(side: int, random: Random) -> Iterator[Case]:
    m, n, k = product_shape(side, random, 64)
    arrays = normal(m, k, dtype="float64"), normal(n, k, dtype="float64"), zeros(m, n, dtype="float64")
    for each in (1, 2, 4):
        yield launch(f"gemm_fp64<{each}>", (n // 16 // each, m // 16 // each), 128, *arrays, n, k)


@family(MATMUL, 256, 6000)
def gemm_prefetch(side: int, random: Random) -> Iterator[Case]:
    m, n, k = product_shape(side, random, 128)
    arrays = normal(m, k, dtype="float16"), normal(n, k, dtype="float16"), zeros(m, n)
    for each, pad in ((4, 8), (2, 8), (2, 0), (1, 8)):
        yield launch(f"gemm_prefetch<{each}, {pad}>", (n // 32 // each, m // 32 // each), 128, *arrays, n, k)


@family(MATMUL, THOUSAND, 512 * THOUSAND)
def tiny_products(size: int, random: Random) -> Iterator[Case]:
    n = 64 * whole(size, 256)
    for each, block in ((1, 256), (8, 128), (64, 64), (1, 64)):
        yield covering(f"tiny_products<{each}>", n // each, block, normal(n), normal(n), zeros(n))


@family(ATTENTION, 4 * THOUSAND, 768 * THOUSAND)
def decode_attention(size: int, random: Random) -> Iterator[Case]:
    heads = random.choice([32, 96, 320])
    n = whole(size / heads, 128)
    queries, cache = normal(heads, 128, dtype="float16"), normal(heads, n, 128, dtype="float16")
    for keys, block in ((4, 512), (1, 1024), (4, 128), (1, 128)):
        yield launch(
            f"decode_attention<{keys}>", heads, block, queries, cache, cache, zeros(heads, block, 4), n
        )


@family(ATTENTION, 256, 4096)
def attention_by_threads(size: int, random: Random) -> Iterator[Case]:
    n, heads = whole(size, 256), random.choice([8, 24, 48])
    for tiled, block in ((1, 128), (0, 128), (1, 32), (1, 256)):
        arrays = *[normal(heads, n, 32)] * 3, zeros(heads, n, 32)
        yield launch(f"attention_by_threads<{tiled}>", (n // block, heads), block, *arrays, n)
