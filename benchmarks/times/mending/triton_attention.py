"""Triton's attention kernels."""

from collections.abc import Iterator
from random import Random

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from benchmarks.counts.cases import below, normal, zeros
from benchmarks.times.families import (
    ATTENTION,
    THOUSAND,
    family,
    whole,
)
from benchmarks.times.pending import Pending, triton_launch


@triton.jit
def _absorb(scores: tensor, values: tensor, top: tensor, total: tensor, result: tensor) -> tuple:  # type: ignore[type-arg]
    """One step of the running softmax."""
    higher = tl.maximum(top, tl.max(scores, 1))
    weights, fade = tl.exp2(scores - higher[:, None]), tl.exp2(top - higher)
    result = tl.dot(weights.to(values.dtype), values, result * fade[:, None])
    return higher, total * fade + tl.sum(weights, 1), result


@triton.jit
def window_attention(
    q: tensor,
    k: tensor,
    v: tensor,
    y: tensor,
    n: tensor,
    window: tensor,
    M: constexpr,
    N: constexpr,
    D: constexpr,
) -> None:
    """Four heads of queries share one of keys."""
    start, head, inner = tl.program_id(0) * M, tl.program_id(1), tl.arange(0, D)[None, :]
    row = start + tl.arange(0, M)[:, None]
    queries = tl.load(q + (head * n + row) * D + inner)
    top, total, result = (
        tl.full([M], -1e4, tl.float32),
        tl.zeros([M], tl.float32),
        tl.zeros([M, D], tl.float32),
    )
    for first in range(tl.maximum(0, start - window) // N * N, start + M, N):
        column = first + tl.arange(0, N)
        at = (head // 4 * n + column[:, None]) * D + inner
        back = row - column[None, :]
        scores = tl.where((back >= 0) & (back < window), tl.dot(queries, tl.load(k + at).T) * 0.15, -1e5)
        top, total, result = _absorb(scores, tl.load(v + at), top, total, result)
    tl.store(y + (head * n + row) * D + inner, result / total[:, None])


@family(ATTENTION, 256, 16 * THOUSAND)
def _window_attention(size: int, random: Random) -> Iterator[Pending]:
    n, heads, depth = whole(size, 128), random.choice([8, 32]), random.choice([64, 128])
    own, shared = (normal(each, n, depth, dtype="bfloat16") for each in (heads, heads // 4))
    values = own, shared, shared, own, n, random.choice([256, 1024, 4096])
    for rows, columns, warps, stages in ((128, 64, 8, 3), (64, 64, 4, 2), (16, 32, 2, 2), (128, 128, 4, 1)):
        options = {"warps": warps, "stages": stages, "M": rows, "N": columns, "D": depth}
        yield triton_launch(window_attention, (n // rows, heads), *values, **options)


@triton.jit
def cross_attention_tma(
    q: tensor, k: tensor, v: tensor, y: tensor, n: tensor, M: constexpr, N: constexpr, D: constexpr
) -> None:
    head, own = tl.program_id(1), (tl.program_id(1) * tl.num_programs(0) + tl.program_id(0)) * M
    keys = tl.make_tensor_descriptor(k + head * n * D, [n, D], [D, 1], [N, D])
    values = tl.make_tensor_descriptor(v + head * n * D, [n, D], [D, 1], [N, D])
    at = (own + tl.arange(0, M)[:, None]) * D + tl.arange(0, D)[None, :]
    queries = tl.load(q + at)
    top, total, result = (
        tl.full([M], -1e4, tl.float32),
        tl.zeros([M], tl.float32),
        tl.zeros([M, D], tl.float32),
    )
    for first in range(0, n, N):
        scores = tl.dot(queries, keys.load([first, 0]).T) * 0.15
        top, total, result = _absorb(scores, values.load([first, 0]), top, total, result)
    tl.store(y + at, result / total[:, None])


@family(ATTENTION, 256, 8 * THOUSAND, first_arch=90)
def _cross_attention_tma(size: int, random: Random) -> Iterator[Pending]:
    m, n = whole(size, 128), whole(size * random.uniform(0.5, 2), 128)
    heads, depth = random.choice([8, 20, 32]), random.choice([64, 128])
    own, other = (normal(heads, each, depth, dtype="float16") for each in (m, n))
    for rows, columns, warps, stages in ((128, 128, 8, 2), (64, 64, 4, 3), (128, 32, 4, 2), (64, 128, 4, 1)):
        options = {"warps": warps, "stages": stages, "M": rows, "N": columns, "D": depth}
        yield triton_launch(cross_attention_tma, (m // rows, heads), own, other, other, own, n, **options)


@triton.jit
def key_gradients(
    q: tensor,
    k: tensor,
    v: tensor,
    dy: tensor,
    sums: tensor,
    dk: tensor,
    dv: tensor,
    n: tensor,
    M: constexpr,
    N: constexpr,
) -> None:
    """The backward pass for keys and values. `sums` has two numbers for each query."""
    head, inner = tl.program_id(1) * n, tl.arange(0, 64)[None, :]
    own = (head + tl.program_id(0) * N + tl.arange(0, N)[:, None]) * 64 + inner
    keys, values = tl.load(k + own), tl.load(v + own)
    to_keys, to_values = tl.zeros([N, 64], tl.float32), tl.zeros([N, 64], tl.float32)
    for first in range(0, n, M):
        row = head + first + tl.arange(0, M)
        queries, given = tl.load(q + row[:, None] * 64 + inner), tl.load(dy + row[:, None] * 64 + inner)
        weights = tl.exp2(tl.dot(keys, queries.T) * 0.15 - tl.load(sums + 2 * row)[None, :])
        to_values = tl.dot(weights.to(tl.float16), given, to_values)
        to_scores = weights * (tl.dot(values, given.T) - tl.load(sums + 2 * row + 1)[None, :])
        to_keys = tl.dot(to_scores.to(tl.float16), queries, to_keys)
    tl.store(dk + own, to_keys)
    tl.store(dv + own, to_values)


@family(ATTENTION, 256, 8 * THOUSAND)
def _key_gradients(size: int, random: Random) -> Iterator[Pending]:
    n, heads = whole(size, 128), random.choice([8, 16, 48])
    each = normal(heads, n, 64, dtype="float16")
    values = each, each, each, each, below(8, heads, n, 2, dtype="float32"), each, each, n
    for rows, columns, warps, stages in ((32, 128, 4, 3), (64, 64, 4, 2), (32, 32, 2, 2), (128, 128, 4, 1)):
        yield triton_launch(
            key_gradients, (n // columns, heads), *values, warps=warps, stages=stages, M=rows, N=columns
        )


@triton.jit
def paged_decode(
    q: tensor, k: tensor, v: tensor, pages: tensor, y: tensor, count: tensor, N: constexpr
) -> None:
    """Sixteen queries of one sequence, against a part of its pages of 64 keys."""
    sequence, part, inner = tl.program_id(0), tl.program_id(1), tl.arange(0, 128)[None, :]
    row = tl.arange(0, 16)[:, None]
    queries = tl.load(q + (sequence * 16 + row) * 128 + inner)
    top, total, result = (
        tl.full([16], -1e4, tl.float32),
        tl.zeros([16], tl.float32),
        tl.zeros([16, 128], tl.float32),
    )
    for first in range(part * N, count * 64, tl.num_programs(1) * N):
        at = (
            tl.load(pages + sequence * count + first // 64) * 64 + first % 64 + tl.arange(0, N)[:, None]
        ) * 128 + inner
        top, total, result = _absorb(
            tl.dot(queries, tl.load(k + at).T) * 0.1, tl.load(v + at), top, total, result
        )
    tl.store(y + ((sequence * tl.num_programs(1) + part) * 16 + row) * 128 + inner, result / total[:, None])


@family(ATTENTION, 256, 12 * THOUSAND)
def _paged_decode(size: int, random: Random) -> Iterator[Pending]:
    sequences = random.choice([8, 32, 64])
    count = whole(size / sequences, 8)
    cache, pages = (
        normal(sequences * count, 64, 128, dtype="float16"),
        below(0, sequences * count, fill="permutation"),
    )
    for parts, keys, stages in ((1, 64, 3), (8, 64, 3), (4, 16, 2), (8, 32, 1)):
        arrays = (
            normal(sequences, 16, 128, dtype="float16"),
            cache,
            cache,
            pages,
            zeros(sequences, parts, 16, 128),
        )
        yield triton_launch(paged_decode, (sequences, parts), *arrays, count, stages=stages, N=keys)
