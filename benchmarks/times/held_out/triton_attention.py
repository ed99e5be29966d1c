"""Triton's attention."""

from collections.abc import Iterator
from random import Random

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from benchmarks.counts.cases import below, normal
from benchmarks.times.families import (
    ATTENTION,
    THOUSAND,
    family,
    whole,
)
from benchmarks.times.pending import Pending, triton_launch


@triton.jit
def grouped_causal(
    q: tensor, k: tensor, v: tensor, out: tensor, n: tensor, M: constexpr, N: constexpr, D: constexpr
) -> None:
    """Causal attention with a linear bias. Four heads of queries share their keys and values."""
    head, row, inner = (
        tl.program_id(1),
        tl.program_id(0) * M + tl.arange(0, M)[:, None],
        tl.arange(0, D)[None, :],
    )
    query, slope = tl.load(q + (head * n + row) * D + inner), tl.exp2(-1.0 - head % 8)
    top, weights, total = (
        tl.full([M], -1e30, tl.float32),
        tl.zeros([M], tl.float32),
        tl.zeros([M, D], tl.float32),
    )
    for first in range(0, (tl.program_id(0) + 1) * M, N):
        key = first + tl.arange(0, N)
        at, back = (head // 4 * n + key[:, None]) * D + inner, row - key[None, :]
        scores = tl.where(back >= 0, 0.13 * tl.dot(query, tl.load(k + at).T) - slope * back, -1e30)
        higher = tl.maximum(top, tl.max(scores, 1))
        shares, decay = tl.exp2(scores - higher[:, None]), tl.exp2(top - higher)
        total = tl.dot(shares.to(tl.bfloat16), tl.load(v + at), total * decay[:, None])
        top, weights = higher, weights * decay + tl.sum(shares, 1)
    tl.store(out + (head * n + row) * D + inner, total / weights[:, None])


@family(ATTENTION, 128, 10 * THOUSAND)
def _grouped_causal(size: int, random: Random) -> Iterator[Pending]:
    n, heads, depth = whole(size, 128), random.choice([16, 32]), random.choice([64, 128])
    q, cache = normal(heads, n, depth, dtype="bfloat16"), normal(heads // 4, n, depth, dtype="bfloat16")
    for rows, keys, warps, stages in (
        (128, 64, 8, 3),
        (64, 64, 4, 2),
        (128, 128, 4, 2),
        (32, 32, 2, 2),
        (64, 32, 4, 1),
    ):
        options = {"warps": warps, "stages": stages, "M": rows, "N": keys, "D": depth}
        yield triton_launch(grouped_causal, (n // rows, heads), q, cache, cache, q, n, **options)


@triton.jit
def block_sparse(
    q: tensor,
    k: tensor,
    v: tensor,
    layout: tensor,
    out: tensor,
    n: tensor,
    kept: tensor,
    M: constexpr,
    N: constexpr,
) -> None:
    """Each block of 128 queries attends to the `kept` blocks of 128 keys that its layout lists."""
    base, inner = tl.program_id(1) * n, tl.arange(0, 64)[None, :]
    own = (base + tl.program_id(0) * M + tl.arange(0, M)[:, None]) * 64 + inner
    query, listed = tl.load(q + own), layout + (base + tl.program_id(0) * M) // 128 * kept
    top, weights, total = (
        tl.full([M], -1e30, tl.float32),
        tl.zeros([M], tl.float32),
        tl.zeros([M, 64], tl.float32),
    )
    for first in range(0, kept * 128, N):
        at = (
            base + tl.load(listed + first // 128) * 128 + first % 128 + tl.arange(0, N)[:, None]
        ) * 64 + inner
        scores = 0.18 * tl.dot(query, tl.load(k + at).T)
        higher = tl.maximum(top, tl.max(scores, 1))
        shares, decay = tl.exp2(scores - higher[:, None]), tl.exp2(top - higher)
        total = tl.dot(shares.to(tl.float16), tl.load(v + at), total * decay[:, None])
        top, weights = higher, weights * decay + tl.sum(shares, 1)
    tl.store(out + own, total / weights[:, None])


@family(ATTENTION, 512, 64 * THOUSAND)
def _block_sparse(size: int, random: Random) -> Iterator[Pending]:
    n, heads = whole(size, 128), random.choice([8, 16])
    x, kept = normal(heads, n, 64, dtype="float16"), min(n // 256, random.choice([4, 8, 16]))
    values = x, x, x, below(n // 128, heads, n // 128, kept), x, n, kept
    for rows, keys, warps, stages in (
        (128, 64, 4, 3),
        (128, 128, 8, 2),
        (64, 64, 4, 3),
        (16, 64, 1, 2),
        (64, 16, 4, 1),
    ):
        yield triton_launch(
            block_sparse, (n // rows, heads), *values, warps=warps, stages=stages, M=rows, N=keys
        )


@triton.jit
def linear_attention(
    q: tensor, k: tensor, v: tensor, out: tensor, n: tensor, T: constexpr, V: constexpr
) -> None:
    """Causal attention with no softmax, in chunks of T tokens. A program keeps V columns of the state."""
    step, column = tl.arange(0, T), tl.program_id(0) * V + tl.arange(0, V)[None, :]
    inner, state = tl.arange(0, 128)[None, :], tl.zeros([128, V], tl.float32)
    for first in range(0, n, T):
        at = (tl.program_id(1) * n + first + step[:, None]) * 128
        query, key, value = tl.load(q + at + inner), tl.load(k + at + inner), tl.load(v + at + column)
        scores = tl.where(step[:, None] >= step[None, :], tl.dot(query, key.T), 0)
        earlier = tl.dot(query, state.to(tl.bfloat16))
        tl.store(out + at + column, tl.dot(scores.to(tl.bfloat16), value, earlier))
        state = tl.dot(key.T, value, state)


@family(ATTENTION, 128, 12 * THOUSAND)
def _linear_attention(size: int, random: Random) -> Iterator[Pending]:
    n, heads = whole(size, 64), random.choice([16, 32, 64])
    x = normal(heads, n, 128, dtype="bfloat16")
    values = x, x, x, x, n
    for chunk, columns, warps, stages in (
        (64, 64, 4, 2),
        (64, 32, 4, 3),
        (16, 32, 2, 2),
        (32, 128, 8, 2),
        (64, 64, 4, 1),
    ):
        yield triton_launch(
            linear_attention, (128 // columns, heads), *values, warps=warps, stages=stages, T=chunk, V=columns
        )
