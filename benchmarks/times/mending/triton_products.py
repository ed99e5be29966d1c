"""Triton's matrix products. Tiles of fewer than 64 rows use mma, and the others wgmma where there is one."""

from collections.abc import Iterator
from random import Random

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from benchmarks.counts.cases import below, blocks, normal, zeros
from benchmarks.times.families import (
    MATMUL,
    MILLION,
    THOUSAND,
    family,
    product_shape,
)
from benchmarks.times.pending import Pending, triton_launch


@triton.jit
def linear_relu(
    a: tensor,
    b: tensor,
    bias: tensor,
    c: tensor,
    m: tensor,
    n: tensor,
    k: tensor,
    M: constexpr,
    N: constexpr,
    K: constexpr,
    BAND: constexpr,
) -> None:
    band, within = tl.program_id(0) // (BAND * (n // N)), tl.program_id(0) % (BAND * (n // N))
    height = tl.minimum(BAND, m // M - band * BAND)
    row = (band * BAND + within % height) * M + tl.arange(0, M)[:, None]
    column = within // height * N + tl.arange(0, N)[None, :]
    left, right = a + row * k + tl.arange(0, K)[None, :], b + column * k + tl.arange(0, K)[:, None]
    total = tl.zeros([M, N], tl.float32)
    for first in range(0, k, K):
        total = tl.dot(tl.load(left + first), tl.load(right + first), total)
    tl.store(c + row * n + column, tl.maximum(total + tl.load(bias + column), 0))


def _linear(side: int, random: Random, tiles: list[tuple[int, int, int, int, int, int]]) -> Iterator[Pending]:
    m, n, k = product_shape(side, random, 256)
    arrays = (
        normal(m, k, dtype="bfloat16"),
        normal(n, k, dtype="bfloat16"),
        normal(n),
        zeros(m, n, dtype="bfloat16"),
    )
    for rows, columns, depth, band, warps, stages in tiles:
        options = {"warps": warps, "stages": stages, "M": rows, "N": columns, "K": depth, "BAND": band}
        yield triton_launch(linear_relu, m // rows * (n // columns), *arrays, m, n, k, **options)


@family(MATMUL, 512, 8192)
def _linear_relu(side: int, random: Random) -> Iterator[Pending]:
    tiles = [
        (128, 256, 64, 8, 8, 3),
        (128, 128, 64, 1, 4, 4),
        (64, 64, 32, 8, 4, 2),
        (32, 64, 64, 4, 4, 3),
        (128, 128, 32, 8, 8, 1),
    ]
    return _linear(side, random, tiles)


@family(MATMUL, 512, 3072)
def _linear_relu_that_spills(side: int, random: Random) -> Iterator[Pending]:
    return _linear(side, random, [(256, 128, 32, 8, 4, 2), (128, 128, 32, 8, 2, 2), (128, 128, 64, 8, 8, 3)])


@triton.jit
def split_k(a: tensor, b: tensor, c: tensor, n: tensor, k: tensor, M: constexpr, N: constexpr) -> None:
    row, inner = tl.arange(0, M)[:, None], tl.arange(0, 64)
    column, total = tl.program_id(0) * N + tl.arange(0, N)[None, :], tl.zeros([M, N], tl.float32)
    for first in range(tl.program_id(1) * 64, k, tl.num_programs(1) * 64):
        left = tl.load(a + row * k + first + inner[None, :])
        total = tl.dot(left, tl.load(b + (first + inner[:, None]) * n + column), total)
    tl.atomic_add(c + row * n + column, total, sem="relaxed")


@family(MATMUL, 1024, 12_000)
def _split_k(side: int, random: Random) -> Iterator[Pending]:
    m, (_, n, k) = random.choice([16, 32, 64]), product_shape(side, random, 256)
    arrays = normal(m, k, dtype="float16"), normal(k, n, dtype="float16"), zeros(m, n)
    for columns, parts, stages in ((64, 1, 4), (64, 8, 4), (128, 4, 3), (32, 8, 1)):
        yield triton_launch(split_k, (n // columns, parts), *arrays, n, k, stages=stages, M=m, N=columns)


@triton.jit
def persistent_tma(
    a: tensor, b: tensor, c: tensor, m: tensor, n: tensor, k: tensor, M: constexpr, N: constexpr, K: constexpr
) -> None:
    left = tl.make_tensor_descriptor(a, [m, k], [k, 1], [M, K])
    right = tl.make_tensor_descriptor(b, [n, k], [k, 1], [N, K])
    result = tl.make_tensor_descriptor(c, [m, n], [n, 1], [M, N])
    for tile in range(tl.program_id(0), m // M * (n // N), tl.num_programs(0)):
        row, column, total = tile % (m // M) * M, tile // (m // M) * N, tl.zeros([M, N], tl.float32)
        for first in range(0, k, K):
            total = tl.dot(left.load([row, first]), right.load([column, first]).T, total)
        result.store([row, column], total.to(tl.bfloat16))


@family(MATMUL, 512, 8192, first_arch=90)
def _persistent_tma(side: int, random: Random) -> Iterator[Pending]:
    m, n, k = product_shape(side, random, 256)
    arrays = normal(m, k, dtype="bfloat16"), normal(n, k, dtype="bfloat16"), zeros(m, n, dtype="bfloat16")
    for rows, columns, warps, stages, most in (
        (128, 256, 8, 3, 132),
        (128, 128, 4, 4, 132),
        (64, 64, 4, 3, 396),
        (128, 128, 8, 2, 100),
    ):
        options = {"warps": warps, "stages": stages, "M": rows, "N": columns, "K": 64}
        yield triton_launch(
            persistent_tma, min(most, m // rows * (n // columns)), *arrays, m, n, k, **options
        )


@triton.jit
def gated_tma(
    x: tensor,
    gate: tensor,
    up: tensor,
    y: tensor,
    m: tensor,
    n: tensor,
    k: tensor,
    M: constexpr,
    N: constexpr,
) -> None:
    inputs = tl.make_tensor_descriptor(x, [m, k], [k, 1], [M, 64])
    gates = tl.make_tensor_descriptor(gate, [k, n], [n, 1], [64, N])
    ups = tl.make_tensor_descriptor(up, [k, n], [n, 1], [64, N])
    row, column = tl.program_id(0) * M, tl.program_id(1) * N
    one, other = tl.zeros([M, N], tl.float32), tl.zeros([M, N], tl.float32)
    for first in range(0, k, 64):
        left = inputs.load([row, first])
        one, other = (
            tl.dot(left, gates.load([first, column]), one),
            tl.dot(left, ups.load([first, column]), other),
        )
    at = (row + tl.arange(0, M)[:, None]) * n + column + tl.arange(0, N)[None, :]
    tl.store(y + at, one * tl.sigmoid(one) * other)


@family(MATMUL, 512, 5000, first_arch=90)
def _gated_tma(side: int, random: Random) -> Iterator[Pending]:
    m, n, k = product_shape(side, random, 128)
    arrays = [normal(*shape, dtype="float16") for shape in ((m, k), (k, n), (k, n), (m, n))]
    for rows, columns, warps, stages in ((128, 128, 8, 3), (64, 64, 4, 4), (128, 64, 4, 2), (128, 128, 4, 2)):
        options = {"warps": warps, "stages": stages, "M": rows, "N": columns}
        yield triton_launch(gated_tma, (m // rows, n // columns), *arrays, m, n, k, **options)


@triton.jit
def byte_weights(
    a: tensor, b: tensor, scales: tensor, c: tensor, n: tensor, k: tensor, M: constexpr, N: constexpr
) -> None:
    row, inner = tl.program_id(0) * M + tl.arange(0, M)[:, None], tl.arange(0, 64)
    column, total = tl.program_id(1) * N + tl.arange(0, N)[None, :], tl.zeros([M, N], tl.float32)
    for first in range(0, k, 64):
        weights = tl.load(b + column * k + first + inner[:, None]).to(tl.float16)
        total = tl.dot(tl.load(a + row * k + first + inner[None, :]), weights, total)
    tl.store(c + row * n + column, total * tl.load(scales + column))


@family(MATMUL, 1024, 10_000)
def _byte_weights(side: int, random: Random) -> Iterator[Pending]:
    m, (_, n, k) = random.choice([128, 256, 512]), product_shape(side, random, 128)
    arrays = (
        normal(m, k, dtype="float16"),
        below(127, n, k, dtype="int8"),
        normal(n),
        zeros(m, n, dtype="float16"),
    )
    for rows, columns, stages in ((128, 128, 3), (64, 64, 4), (16, 64, 3), (32, 128, 2)):
        yield triton_launch(
            byte_weights, (m // rows, n // columns), *arrays, n, k, stages=stages, M=rows, N=columns
        )


@triton.jit
def scaled_fp8(
    a: tensor, b: tensor, scales: tensor, c: tensor, n: tensor, k: tensor, M: constexpr, N: constexpr
) -> None:
    row, inner = tl.program_id(0) * M + tl.arange(0, M)[:, None], tl.arange(0, 128)
    column, total = tl.program_id(1) * N + tl.arange(0, N)[None, :], tl.zeros([M, N], tl.float32)
    for step in range(k // 128):
        left = tl.load(a + row * k + step * 128 + inner[None, :])
        total += tl.dot(left, tl.load(b + column * k + step * 128 + inner[:, None])) * tl.load(scales + step)
    tl.store(c + row * n + column, total)


@family(MATMUL, 512, 7000, first_arch=89)
def _scaled_fp8(side: int, random: Random) -> Iterator[Pending]:
    m, n, k = product_shape(side, random, 128)
    factors = normal(m, k, dtype="float8_e4m3fn"), normal(n, k, dtype="float8_e4m3fn")
    for rows, columns, warps, stages in ((128, 128, 8, 3), (64, 128, 4, 4), (64, 32, 4, 2), (128, 128, 4, 3)):
        values = *factors, normal(k // 128), zeros(m, n, dtype="bfloat16"), n, k
        yield triton_launch(
            scaled_fp8, (m // rows, n // columns), *values, warps=warps, stages=stages, M=rows, N=columns
        )


@triton.jit
def batched_product(a: tensor, b: tensor, c: tensor, n: tensor, TILE: constexpr, EXACT: constexpr) -> None:
    row = tl.program_id(1) * TILE + tl.arange(0, TILE)[:, None]
    column, inner = tl.program_id(0) * TILE + tl.arange(0, TILE)[None, :], tl.arange(0, 16)
    start, total = tl.program_id(2) * n * n, tl.zeros([TILE, TILE], tl.float32)
    for first in range(0, n, 16):
        left = tl.load(a + start + row * n + first + inner[None, :])
        right = tl.load(b + start + (first + inner[:, None]) * n + column)
        total = tl.dot(left, right, total, input_precision="ieee" if EXACT else "tf32")
    tl.store(c + start + row * n + column, total)


@family(MATMUL, 256 * THOUSAND, 32 * MILLION)
def _batched_product(size: int, random: Random) -> Iterator[Pending]:
    n = random.choice([128, 256, 512])
    batch = blocks(size, n * n)
    for tile, exact, warps in ((64, 0, 4), (128, 0, 8), (64, 1, 4), (32, 1, 2), (16, 0, 1)):
        values = normal(batch, n, n), normal(batch, n, n), zeros(batch, n, n), n
        yield triton_launch(
            batched_product, (n // tile, n // tile, batch), *values, warps=warps, TILE=tile, EXACT=exact
        )
