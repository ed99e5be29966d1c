"""Triton kernels that stream, and stencils."""

from collections.abc import Iterator
from random import Random

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from benchmarks.counts.cases import blocks, normal, zeros
from benchmarks.times.families import (
    MILLION,
    STENCIL,
    STREAMING,
    THOUSAND,
    family,
    plane,
    whole,
)
from benchmarks.times.pending import Pending, triton_launch


@triton.jit
def bias_residual(
    x: tensor, bias: tensor, rest: tensor, y: tensor, width: tensor, n: tensor, BLOCK: constexpr
) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + at, at < n).to(tl.float32) + tl.load(bias + at % width)
    tl.store(y + at, tl.maximum(value, 0) * value + tl.load(rest + at, at < n), at < n)


@family(STREAMING, 64 * THOUSAND, 96 * MILLION)
def _bias_residual(size: int, random: Random) -> Iterator[Pending]:
    n = whole(size, width := random.choice([768, 1001, 4096]))
    arrays = [normal(each, dtype="bfloat16") for each in (n, width, n, n)]
    for block, warps in ((1024, 4), (128, 4), (8192, 4), (256, 1)):
        yield triton_launch(bias_residual, blocks(n, block), *arrays, width, n, warps=warps, BLOCK=block)


@triton.jit
def moving_average(average: tensor, x: tensor, n: tensor, BLOCK: constexpr) -> None:
    for first in range(tl.program_id(0) * BLOCK, n, tl.num_programs(0) * BLOCK):
        at = first + tl.arange(0, BLOCK)
        tl.store(average + at, 0.99 * tl.load(average + at, at < n) + 0.01 * tl.load(x + at, at < n), at < n)


@family(STREAMING, 8 * THOUSAND, 64 * MILLION)
def _moving_average(size: int, random: Random) -> Iterator[Pending]:
    n = whole(size, random.choice([1, 16]))
    for block, warps, most in ((1024, 4, n), (64, 2, n), (4096, 8, 264), (512, 4, 132)):
        values = normal(n), normal(n, dtype="float16"), n
        yield triton_launch(moving_average, min(most, blocks(n, block)), *values, warps=warps, BLOCK=block)


@triton.jit
def quantize_groups(x: tensor, y: tensor, scales: tensor, GROUPS: constexpr) -> None:
    group = tl.program_id(0) * GROUPS + tl.arange(0, GROUPS)
    at = group[:, None] * 128 + tl.arange(0, 128)[None, :]
    values = tl.load(x + at).to(tl.float32)
    scale = tl.max(tl.abs(values), 1) / 127
    tl.store(y + at, (values / scale[:, None]).to(tl.int8))
    tl.store(scales + group, scale)


@family(STREAMING, THOUSAND, 768 * THOUSAND)
def _quantize_groups(size: int, random: Random) -> Iterator[Pending]:
    n = whole(size, 128)
    arrays = normal(n, 128, dtype="bfloat16"), zeros(n, 128, dtype="int8"), zeros(n)
    for groups, warps in ((1, 4), (16, 4), (128, 4), (4, 1)):
        yield triton_launch(quantize_groups, n // groups, *arrays, warps=warps, GROUPS=groups)


@triton.jit
def split_heads(x: tensor, y: tensor, tokens: tensor, heads: tensor, T: constexpr, D: constexpr) -> None:
    token = tl.program_id(0) * T + tl.arange(0, T)[:, None]
    head, inner = tl.program_id(1), tl.program_id(2) * D + tl.arange(0, D)[None, :]
    tl.store(y + (head * tokens + token) * 64 + inner, tl.load(x + (token * heads + head) * 64 + inner))


@family(STREAMING, 128, 48 * THOUSAND)
def _split_heads(size: int, random: Random) -> Iterator[Pending]:
    tokens, heads = whole(size, 128), random.choice([12, 16, 32])
    arrays = normal(tokens, heads, 64, dtype="float16"), zeros(heads, tokens, 64, dtype="float16")
    for rows, depth, warps in ((32, 64, 4), (2, 64, 1), (128, 8, 4), (128, 64, 8)):
        grid = tokens // rows, heads, 64 // depth
        yield triton_launch(split_heads, grid, *arrays, tokens, heads, warps=warps, T=rows, D=depth)


@triton.jit
def causal_convolution(x: tensor, taps: tensor, y: tensor, width: tensor, T: constexpr, C: constexpr) -> None:
    step = tl.program_id(0) * T + tl.arange(0, T)[:, None]
    channel = tl.program_id(1) * C + tl.arange(0, C)[None, :]
    total = tl.zeros([T, C], tl.float32)
    for back in tl.static_range(4):
        earlier = tl.load(x + (step - back) * width + channel, step >= back, 0)
        total += earlier.to(tl.float32) * tl.load(taps + back * width + channel)
    tl.store(y + step * width + channel, total * tl.sigmoid(total))


@family(STENCIL, 128, 32 * THOUSAND)
def _causal_convolution(size: int, random: Random) -> Iterator[Pending]:
    steps, width = whole(size, 128), random.choice([768, 1536, 2048])
    arrays = normal(steps, width, dtype="bfloat16"), normal(4, width), zeros(steps, width, dtype="bfloat16")
    for rows, channels in ((16, 128), (1, 256), (128, 8), (64, 64)):
        yield triton_launch(
            causal_convolution, (steps // rows, width // channels), *arrays, width, T=rows, C=channels
        )


@triton.jit
def nine_points(x: tensor, y: tensor, width: tensor, height: tensor, W: constexpr, H: constexpr) -> None:
    column = tl.program_id(0) * W + tl.arange(0, W)[None, :]
    row = tl.program_id(1) * H + tl.arange(0, H)[:, None]
    inside, total = (column < width) & (row < height), tl.zeros([H, W], tl.float32)
    for tap in tl.static_range(9):
        total += (tap + 1) * tl.load(x + (row + tap // 3) * (width + 2) + column + tap % 3, inside, 0)
    tl.store(y + row * width + column, total, inside)


@family(STENCIL, 64 * THOUSAND, 48 * MILLION)
def _nine_points(size: int, random: Random) -> Iterator[Pending]:
    width, height = plane(size, random, 16)
    values = normal(height + 2, width + 2), zeros(height, width), width, height
    for across, down in ((128, 4), (32, 32), (4, 64), (256, 1)):
        yield triton_launch(
            nine_points, (blocks(width, across), blocks(height, down)), *values, W=across, H=down
        )
