"""Triton's reductions, atomics and FP64."""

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
def layer_norm_gradient(
    x: tensor, dy: tensor, weights: tensor, dx: tensor, width: tensor, R: constexpr, C: constexpr
) -> None:
    column = tl.arange(0, C)[None, :]
    at, inside = (tl.program_id(0) * R + tl.arange(0, R)[:, None]) * width + column, column < width
    value = tl.load(x + at, inside, 0).to(tl.float32)
    outer = tl.load(dy + at, inside, 0) * tl.load(weights + column, inside, 0)
    centred = tl.where(inside, value - tl.sum(value, 1)[:, None] / width, 0)
    scale = tl.rsqrt(tl.sum(centred * centred, 1)[:, None] / width + 1e-5)
    unit = centred * scale
    common = unit * tl.sum(unit * outer, 1)[:, None] + tl.sum(outer, 1)[:, None]
    tl.store(dx + at, scale * (outer - common / width), inside)


@family(REDUCTION, 64 * THOUSAND, 128 * MILLION)
def _layer_norm_gradient(size: int, random: Random) -> Iterator[Pending]:
    n = whole(size / (width := random.choice([768, 1280, 4096])), 4)
    x, columns = normal(n, width, dtype="bfloat16"), triton.next_power_of_2(width)
    for rows, warps in ((1, 4), (1, 16), (1, 1), (4, 8), (2, 4)):
        yield triton_launch(
            layer_norm_gradient, n // rows, x, x, normal(width), x, width, warps=warps, R=rows, C=columns
        )


@triton.jit
def kl_divergence(student: tensor, teacher: tensor, losses: tensor, width: tensor, BLOCK: constexpr) -> None:
    total, row = tl.zeros([BLOCK], tl.float32), tl.program_id(0)
    for first in range(0, width, BLOCK):
        column = first + tl.arange(0, BLOCK)
        guess = tl.load(student + row * width + column, column < width, 0)
        target = tl.load(teacher + row * width + column, column < width, 0)
        total += target * (tl.log(tl.maximum(target, 1e-10)) - guess)
    tl.store(losses + row, tl.sum(total))


@family(REDUCTION, 128 * THOUSAND, 128 * MILLION)
def _kl_divergence(size: int, random: Random) -> Iterator[Pending]:
    rows = whole(size / (width := random.choice([1000, 32_000, 50_257])), 1)
    values = normal(rows, width, dtype="float16"), below(1, rows, width, dtype="float32"), zeros(rows), width
    for block, warps in ((1024, 4), (4096, 16), (128, 4), (8192, 32), (512, 1)):
        yield triton_launch(kl_divergence, rows, *values, warps=warps, BLOCK=block)


@triton.jit
def claim_slots(
    buckets: tensor, counts: tensor, slots: tensor, n: tensor, BLOCK: constexpr, RELAXED: constexpr
) -> None:
    """Each item's place in its bucket, as a counting sort needs it."""
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    count = counts + tl.load(buckets + at, at < n, 0)
    tl.store(slots + at, tl.atomic_add(count, 1, at < n, sem="relaxed" if RELAXED else "acq_rel"), at < n)


@family(ATOMICS, 8 * THOUSAND, 8 * MILLION)
def _claim_slots(size: int, random: Random) -> Iterator[Pending]:
    n, buckets = whole(size, 16), random.choice([256, 4096, 262_144])
    values = below(buckets, n), zeros(buckets, dtype="int32"), zeros(n, dtype="int32"), n
    for block, warps, relaxed in ((256, 4, 1), (1024, 4, 0), (128, 4, 0), (2048, 4, 1), (32, 1, 1)):
        yield triton_launch(claim_slots, blocks(n, block), *values, warps=warps, BLOCK=block, RELAXED=relaxed)


@triton.jit
def cast_with_amax(x: tensor, y: tensor, amax: tensor, scale: tensor, n: tensor, BLOCK: constexpr) -> None:
    """Quantises by the last step's scale, and finds the largest magnitude for the next."""
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + at, at < n, 0).to(tl.float32)
    tl.store(y + at, tl.clamp(value * scale, -127, 127).to(tl.int8), at < n)
    tl.atomic_max(amax, tl.max(tl.abs(value)), sem="relaxed")


@family(ATOMICS, 64 * THOUSAND, 160 * MILLION)
def _cast_with_amax(size: int, random: Random) -> Iterator[Pending]:
    n = whole(size, 16)
    values = normal(n, dtype="bfloat16"), zeros(n, dtype="int8"), zeros(1), 30.0, n
    for block, warps in ((8192, 8), (2048, 4), (512, 4), (256, 1), (16_384, 4)):
        yield triton_launch(cast_with_amax, blocks(n, block), *values, warps=warps, BLOCK=block)


@triton.jit
def mixture_likelihood(
    x: tensor, mixture: tensor, y: tensor, parts: tensor, n: tensor, BLOCK: constexpr
) -> None:
    """The log-likelihood under Gaussians, each with a mean, a precision and a weight."""
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value, total = tl.load(x + at, at < n, 0), tl.zeros([BLOCK], tl.float64)
    for part in range(parts):
        gap = value - tl.load(mixture + 3 * part)
        total += tl.load(mixture + 3 * part + 2) * tl.exp(-0.5 * gap * gap * tl.load(mixture + 3 * part + 1))
    tl.store(y + at, tl.log(total), at < n)


@family(FP64, 8 * THOUSAND, 24 * MILLION)
def _mixture_likelihood(n: int, random: Random) -> Iterator[Pending]:
    parts = random.choice([4, 12, 32])
    values = (
        normal(n, dtype="float64"),
        below(1, parts, 3, dtype="float64"),
        zeros(n, dtype="float64"),
        parts,
        n,
    )
    for block, warps in ((256, 4), (1024, 4), (32, 1), (2048, 4), (64, 4)):
        yield triton_launch(mixture_likelihood, blocks(n, block), *values, warps=warps, BLOCK=block)
