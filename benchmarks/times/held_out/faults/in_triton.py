"""Triton kernels with one hazard each, which a constant or the launch mends."""

from collections.abc import Iterator
from random import Random

import triton
import triton.language as tl

from benchmarks.counts.cases import below, normal, zeros
from benchmarks.counts.kernels.in_triton import MILLION, launch
from benchmarks.times.pairing import triton_padded, triton_twins
from benchmarks.times.plan import Fix


@triton.jit
def capped_logits(x: tl.tensor, y: tl.tensor, n: tl.tensor, BLOCK: tl.constexpr) -> None:
    for first in range(0, n, BLOCK):
        at = first + tl.arange(0, BLOCK)
        logits = tl.load(x + tl.program_id(0) * n + at, at < n).to(tl.float32)
        tl.store(y + tl.program_id(0) * n + at, 60 * tl.sigmoid(logits * 0.0667) - 30, at < n)


@triton.jit
def cosines(a: tl.tensor, b: tl.tensor, y: tl.tensor, n: tl.tensor, BLOCK: tl.constexpr) -> None:
    row, at = tl.program_id(0), tl.arange(0, BLOCK)
    p = tl.load(a + row * n + at, at < n, 0).to(tl.float32)
    q = tl.load(b + row * n + at, at < n, 0).to(tl.float32)
    tl.store(y + row, tl.sum(p * q) * tl.rsqrt(tl.sum(p * p) * tl.sum(q * q)))


@triton.jit
def combine_experts(
    x: tl.tensor, tokens: tl.tensor, gates: tl.tensor, y: tl.tensor, FIXED: tl.constexpr
) -> None:
    row, at = tl.program_id(0), tl.arange(0, 1024)
    weighted = tl.load(gates + row) * tl.load(x + row * 1024 + at)
    tl.atomic_add(y + tl.load(tokens + row) * 1024 + at, weighted, sem="relaxed" if FIXED else "acq_rel")


@triton.jit
def hinge_loss(scores: tl.tensor, labels: tl.tensor, total: tl.tensor, FIXED: tl.constexpr) -> None:
    at = tl.program_id(0) * 512 + tl.arange(0, 512)
    losses = tl.maximum(1 - tl.load(scores + at) * tl.load(labels + at), 0)
    if FIXED:
        tl.atomic_add(total, tl.sum(losses), sem="relaxed")
    else:
        tl.atomic_add(total + tl.zeros([512], tl.int32), losses, sem="relaxed")


@triton.jit
def column_variances(x: tl.tensor, y: tl.tensor, FIXED: tl.constexpr) -> None:
    """Of 16 rows of 1,024 columns in each program."""
    at, sums = tl.arange(0, 1024), tl.zeros([1024], tl.float32 if FIXED else tl.float64)
    squares = tl.zeros_like(sums)
    for row in tl.static_range(16):
        values = tl.load(x + (16 * tl.program_id(0) + row) * 1024 + at).to(tl.float32)
        sums += values
        squares += values * values
    tl.store(y + 1024 * tl.program_id(0) + at, (squares - sums * sums * 0.0625) * 0.0625)


@triton.jit
def softmax_gradient(p: tl.tensor, dy: tl.tensor, dx: tl.tensor, BLOCK: tl.constexpr) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    chances, slopes = tl.load(p + at), tl.load(dy + at)
    tl.store(dx + at, chances * (slopes - tl.sum(chances * slopes)))


@triton.jit
def causal_bias(y: tl.tensor, tokens: tl.tensor, heads: tl.tensor, FIXED: tl.constexpr) -> None:
    """Of 1,200 tokens and 12 heads."""
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    if FIXED:
        key, query, head = at % 1200, at // 1200 % 1200, at // 1200 // 1200 % 12
    else:
        key, query, head = at % tokens, at // tokens % tokens, at // tokens // tokens % heads
    tl.store(y + at, tl.where(key <= query, ((key - query) * (head + 1)).to(tl.float32), -6e4))


@triton.jit
def relu_gradient(x: tl.tensor, dy: tl.tensor, dx: tl.tensor, BLOCK: tl.constexpr) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(dx + at, tl.where(tl.load(x + at) > 0, tl.load(dy + at), 0))


@triton.jit
def mean_pool(x: tl.tensor, y: tl.tensor, tokens: tl.tensor) -> None:
    """Of 512 features. The programs along the second axis share a sequence."""
    at, total = tl.arange(0, 512), tl.zeros([8, 512], tl.float32)
    for first in range(8 * tl.program_id(1), tokens, 8 * tl.num_programs(1)):
        rows = tl.program_id(0) * tokens + first + tl.arange(0, 8)
        total += tl.load(x + rows[:, None] * 512 + at[None, :])
    tl.atomic_add(y + tl.program_id(0) * 512 + at, tl.sum(total, 0) / tokens, sem="relaxed")


def fixes(random: Random, arch: str) -> Iterator[Fix]:
    n = random.randrange(20, 36) * MILLION
    x, y, halves = normal(n), zeros(n), normal(2 * n, dtype="float16")
    yield triton_padded(arch, capped_logits, n // 16384, halves, halves, size=30522, block=2048)
    yield triton_padded(arch, cosines, n // 512, halves, halves, zeros(n // 512), size=1000, block=1024)
    rows = n // 2048
    routes = below(rows // 2, rows), normal(rows)
    yield triton_twins("fenced-atomic", arch, combine_experts, rows, x, *routes, y)
    yield triton_twins("contended-atomic", arch, hinge_loss, n // 16384, x, x, zeros(1))
    yield triton_twins("fp64", arch, column_variances, n // 8192, halves, zeros(n // 8))
    faulty, fixed = (
        launch(arch, softmax_gradient, n // 16384, x, x, y, warps=warps, BLOCK=16384) for warps in (4, 8)
    )
    yield Fix("spill", faulty, fixed)
    yield triton_twins("division", arch, causal_bias, n // 512, halves, 1200, 12)
    faulty, fixed = (
        launch(arch, relu_gradient, n // block, halves, halves, halves, BLOCK=block) for block in (128, 1024)
    )
    yield Fix("one-element", faulty, fixed)
    faulty, fixed = (launch(arch, mean_pool, (32, parts), x, y, n // 16384) for parts in (1, 32))
    yield Fix("few-blocks", faulty, fixed)
