"""Triton kernels that reduce, use atomics, or compute in FP64."""

from collections.abc import Iterator
from random import Random

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from benchmarks.counts.cases import below, blocks, normal, zeros
from benchmarks.times.families import (
    ATOMICS,
    FP64,
    MILLION,
    REDUCTION,
    THOUSAND,
    family,
    whole,
)
from benchmarks.times.pending import Pending, triton_launch


@triton.jit
def log_sum_exp(x: tensor, y: tensor, width: tensor, BLOCK: constexpr) -> None:
    top, total = tl.full([BLOCK], -1e30, tl.float32), tl.zeros([BLOCK], tl.float32)
    for first in range(0, width, BLOCK):
        at = first + tl.arange(0, BLOCK)
        values = tl.load(x + tl.program_id(0) * width + at, at < width, -1e4).to(tl.float32)
        higher = tl.maximum(top, values)
        total, top = total * tl.exp(top - higher) + tl.exp(values - higher), higher
    highest = tl.max(top, 0)
    tl.store(y + tl.program_id(0), highest + tl.log(tl.sum(total * tl.exp(top - highest), 0)))


@family(REDUCTION, 512 * THOUSAND, 192 * MILLION)
def _log_sum_exp(size: int, random: Random) -> Iterator[Pending]:
    width = random.choice([4096, 32_000, 30_522])
    rows = size // width
    for block, warps in ((2048, 8), (256, 4), (8192, 32), (128, 1)):
        arrays = normal(rows, width, dtype="float16"), zeros(rows)
        yield triton_launch(log_sum_exp, rows, *arrays, width, warps=warps, BLOCK=block)


@triton.jit
def group_norm(x: tensor, y: tensor, length: tensor, BLOCK: constexpr) -> None:
    start, at = tl.program_id(0) * length, tl.arange(0, BLOCK)
    sums, squares = tl.zeros([BLOCK], tl.float32), tl.zeros([BLOCK], tl.float32)
    for first in range(0, length, BLOCK):
        values = tl.load(x + start + first + at, first + at < length, 0)
        sums, squares = sums + values, squares + values * values
    mean = tl.sum(sums, 0) / length
    scale = tl.rsqrt(tl.sum(squares, 0) / length - mean * mean + 1e-5)
    for first in range(0, length, BLOCK):
        inside = first + at < length
        tl.store(y + start + first + at, (tl.load(x + start + first + at, inside) - mean) * scale, inside)


@family(REDUCTION, 512 * THOUSAND, 64 * MILLION)
def _group_norm(size: int, random: Random) -> Iterator[Pending]:
    length = random.choice([3136, 16_384, 40_960])
    groups = size // length
    for block, warps in ((4096, 16), (1024, 4), (128, 4), (512, 1)):
        arrays = normal(groups, length), zeros(groups, length)
        yield triton_launch(group_norm, groups, *arrays, length, warps=warps, BLOCK=block)


@triton.jit
def _after(fade: tensor, value: tensor, next_fade: tensor, next_value: tensor) -> tuple:  # type: ignore[type-arg]
    return fade * next_fade, value * next_fade + next_value


@triton.jit
def recurrence(fades: tensor, x: tensor, y: tensor, ROWS: constexpr, STEPS: constexpr) -> None:
    at = (tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]) * STEPS + tl.arange(0, STEPS)[None, :]
    _, states = tl.associative_scan((tl.load(fades + at), tl.load(x + at)), 1, _after)
    tl.store(y + at, states)


@family(REDUCTION, 64 * THOUSAND, 32 * MILLION)
def _recurrence(size: int, random: Random) -> Iterator[Pending]:
    steps = random.choice([256, 1024])
    n = whole(size / steps, 8)
    arrays = below(1, n, steps, dtype="float32"), normal(n, steps), zeros(n, steps)
    for rows, warps in ((1, 1), (1, 8), (4, 4), (8, 2)):
        yield triton_launch(recurrence, n // rows, *arrays, warps=warps, ROWS=rows, STEPS=steps)


@triton.jit
def weight_gradient(x: tensor, dy: tensor, dw: tensor, width: tensor, ROWS: constexpr, C: constexpr) -> None:
    column, total = tl.program_id(1) * C + tl.arange(0, C), tl.zeros([C], tl.float32)
    for row in range(ROWS):
        at = (tl.program_id(0) * ROWS + row) * width + column
        total += tl.load(x + at).to(tl.float32) * tl.load(dy + at)
    tl.atomic_add(dw + column, total, sem="relaxed")


@family(ATOMICS, 256, 32 * THOUSAND)
def _weight_gradient(size: int, random: Random) -> Iterator[Pending]:
    n, width = whole(size, 256), random.choice([1024, 2048, 3072])
    values = normal(n, width, dtype="float16"), normal(n, width, dtype="float16"), zeros(width), width
    for rows, columns in ((1, 1024), (16, 512), (256, 128), (4, 128)):
        yield triton_launch(weight_gradient, (n // rows, width // columns), *values, ROWS=rows, C=columns)


@triton.jit
def scatter_maximum(
    x: tensor, index: tensor, y: tensor, n: tensor, BLOCK: constexpr, RELAXED: constexpr
) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    places, values = y + tl.load(index + at, at < n, 0), tl.load(x + at, at < n)
    if RELAXED:
        tl.atomic_max(places, values, at < n, sem="relaxed")
    else:
        tl.atomic_max(places, values, at < n)


@family(ATOMICS, 16 * THOUSAND, 8 * MILLION)
def _scatter_maximum(n: int, random: Random) -> Iterator[Pending]:
    places = random.choice([1000, n // 16, n])
    values = (
        below(1 << 30, n),
        below(places, n, fill=random.choice(["uniform", "sorted"])),
        zeros(places, dtype="int32"),
        n,
    )
    for block, relaxed in ((128, 1), (1024, 1), (128, 0), (2048, 0)):
        yield triton_launch(scatter_maximum, blocks(n, block), *values, BLOCK=block, RELAXED=relaxed)


@triton.jit
def chebyshev(x: tensor, terms: tensor, y: tensor, degree: tensor, BLOCK: constexpr) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    twice = 2 * tl.load(x + at)
    last, before = tl.zeros([BLOCK], tl.float64), tl.zeros([BLOCK], tl.float64)
    for term in range(degree):
        last, before = twice * last - before + tl.load(terms + term), last
    tl.store(y + at, last - 0.5 * twice * before)


@family(FP64, 32 * THOUSAND, 24 * MILLION)
def _chebyshev(size: int, random: Random) -> Iterator[Pending]:
    n, degree = whole(size, 4096), random.choice([12, 60, 250])
    arrays = below(1, n, dtype="float64"), normal(degree, dtype="float64"), zeros(n, dtype="float64")
    for block, warps in ((1024, 4), (128, 4), (4096, 8), (32, 1)):
        yield triton_launch(chebyshev, n // block, *arrays, degree, warps=warps, BLOCK=block)
