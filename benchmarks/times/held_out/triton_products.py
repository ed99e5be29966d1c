"""Triton's matrix products."""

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
    whole,
)
from benchmarks.times.pending import Pending, triton_launch


@triton.jit
def implicit_convolution(
    x: tensor, w: tensor, y: tensor, side: tensor, channels: tensor, M: constexpr, N: constexpr, K: constexpr
) -> None:
    """A padded 3 x 3 convolution, with channels last."""
    pixel, inner = tl.program_id(0) * M + tl.arange(0, M)[:, None], tl.arange(0, K)
    column, total = tl.program_id(1) * N + tl.arange(0, N)[None, :], tl.zeros([M, N], tl.float32)
    for step in range(0, 9 * channels // K):
        tap, first = step // (channels // K), step % (channels // K) * K
        down, across = pixel // side % side + tap // 3 - 1, pixel % side + tap % 3 - 1
        inside = (down >= 0) & (down < side) & (across >= 0) & (across < side)
        source = pixel + (tap // 3 - 1) * side + tap % 3 - 1
        patch = tl.load(x + source * channels + first + inner[None, :], inside, 0)
        total = tl.dot(patch, tl.load(w + column * 9 * channels + step * K + inner[:, None]), total)
    tl.store(y + pixel * channels + column, total)


@family(MATMUL, 256 * THOUSAND, 96 * MILLION)
def _implicit_convolution(size: int, random: Random) -> Iterator[Pending]:
    side, channels = random.choice([(64, 128), (32, 256), (16, 512)])
    n = whole(size / channels, side * side)
    x, w = normal(n, channels, dtype="float16"), normal(channels, 9, channels, dtype="float16")
    for rows, columns, depth, warps, stages in (
        (128, 128, 64, 8, 3),
        (256, 64, 32, 8, 4),
        (64, 64, 32, 4, 2),
        (32, 32, 64, 2, 3),
        (128, 64, 64, 4, 1),
    ):
        options = {"warps": warps, "stages": stages, "M": rows, "N": columns, "K": depth}
        yield triton_launch(
            implicit_convolution, (n // rows, channels // columns), x, w, x, side, channels, **options
        )


@triton.jit
def expert_product(
    x: tensor,
    tokens: tensor,
    w: tensor,
    y: tensor,
    each: tensor,
    n: tensor,
    k: tensor,
    M: constexpr,
    N: constexpr,
    K: constexpr,
) -> None:
    """Every expert multiplies `each` gathered rows by its own weights."""
    row, inner = tl.program_id(1) * M + tl.arange(0, M)[:, None], tl.arange(0, K)
    column, total = tl.program_id(0) * N + tl.arange(0, N)[None, :], tl.zeros([M, N], tl.float32)
    left = x + tl.load(tokens + row) * k + inner[None, :]
    right = w + (tl.program_id(1) * M // each * n + column) * k + inner[:, None]
    for first in range(0, k, K):
        total = tl.dot(tl.load(left + first), tl.load(right + first), total)
    tl.store(y + row * n + column, total)


@family(MATMUL, 384, 4096)
def _expert_product(side: int, random: Random) -> Iterator[Pending]:
    (_, n, k), (experts, each) = (
        product_shape(side, random, 256),
        random.choice([(8, 128), (8, 1024), (12, 384)]),
    )
    m = experts * each
    values = (
        normal(m, k, dtype="bfloat16"),
        below(m, m, fill="permutation"),
        normal(experts, n, k, dtype="bfloat16"),
        zeros(m, n, dtype="bfloat16"),
        each,
        n,
        k,
    )
    for rows, columns, depth, warps, stages in (
        (128, 256, 64, 8, 4),
        (64, 128, 128, 4, 3),
        (16, 64, 128, 4, 3),
        (64, 64, 32, 4, 4),
        (128, 128, 64, 8, 2),
    ):
        options = {"warps": warps, "stages": stages, "M": rows, "N": columns, "K": depth}
        yield triton_launch(expert_product, (n // columns, m // rows), *values, **options)


@triton.jit
def accumulate_outer(
    dy: tensor,
    x: tensor,
    dw: tensor,
    m: tensor,
    n: tensor,
    k: tensor,
    M: constexpr,
    N: constexpr,
    K: constexpr,
) -> None:
    """A linear layer's backward product, added to a gradient in FP32. The inner axis comes first."""
    left = tl.make_tensor_descriptor(dy, [k, m], [m, 1], [K, M])
    right = tl.make_tensor_descriptor(x, [k, n], [n, 1], [K, N])
    top, side, total = tl.program_id(0) * M, tl.program_id(1) * N, tl.zeros([M, N], tl.float32)
    for first in range(0, k, K):
        total = tl.dot(left.load([first, top]).T, right.load([first, side]), total)
    at = dw + (top + tl.arange(0, M)[:, None]) * n + side + tl.arange(0, N)[None, :]
    tl.store(at, tl.load(at) + total)


@family(MATMUL, 384, 7000, first_arch=90)
def _accumulate_outer(side: int, random: Random) -> Iterator[Pending]:
    m, n, k = product_shape(side, random, 256)
    values = normal(k, m, dtype="bfloat16"), normal(k, n, dtype="bfloat16"), normal(m, n), m, n, k
    for rows, columns, depth, warps, stages in (
        (128, 128, 64, 8, 4),
        (256, 128, 64, 8, 3),
        (64, 128, 32, 4, 5),
        (64, 64, 64, 4, 1),
        (128, 128, 32, 4, 2),
    ):
        options = {"warps": warps, "stages": stages, "M": rows, "N": columns, "K": depth}
        yield triton_launch(accumulate_outer, (m // rows, n // columns), *values, **options)


@triton.jit
def ragged_tf32(
    a: tensor, b: tensor, c: tensor, m: tensor, n: tensor, k: tensor, M: constexpr, N: constexpr, K: constexpr
) -> None:
    """A product of FP32 matrices whose sides are no multiples of the tiles."""
    row, inner = tl.program_id(0) * M + tl.arange(0, M)[:, None], tl.arange(0, K)
    column, total = tl.program_id(1) * N + tl.arange(0, N)[None, :], tl.zeros([M, N], tl.float32)
    for first in range(0, k, K):
        across, down = first + inner[None, :], first + inner[:, None]
        left = tl.load(a + row * k + across, (row < m) & (across < k), 0)
        total = tl.dot(left, tl.load(b + down * n + column, (down < k) & (column < n), 0), total)
    tl.store(c + row * n + column, total, (row < m) & (column < n))


@family(MATMUL, 200, 3600)
def _ragged_tf32(side: int, random: Random) -> Iterator[Pending]:
    m, n, k = product_shape(side, random, 16)
    values = normal(m, k), normal(k, n), zeros(m, n), m, n, k
    # The last tile spills.
    for rows, columns, depth, warps, stages in (
        (128, 128, 32, 8, 3),
        (64, 64, 32, 4, 4),
        (32, 64, 32, 2, 3),
        (128, 64, 16, 4, 2),
        (128, 128, 16, 2, 2),
    ):
        options = {"warps": warps, "stages": stages, "M": rows, "N": columns, "K": depth}
        yield triton_launch(ragged_tf32, (blocks(m, rows), blocks(n, columns)), *values, **options)
