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
def log_sum(x: tl.tensor, y: tl.tensor, vocabulary: tl.tensor, BLOCK: tl.constexpr) -> None:
    total = tl.zeros([BLOCK], tl.float32)
    for first in range(0, vocabulary, BLOCK):
        at = first + tl.arange(0, BLOCK)
        total += tl.exp(tl.load(x + tl.program_id(0) * vocabulary + at, at < vocabulary, -99).to(tl.float32))
    tl.store(y + tl.program_id(0), tl.log(tl.sum(total)))


@triton.jit
def centred(x: tl.tensor, y: tl.tensor, width: tl.tensor, BLOCK: tl.constexpr) -> None:
    at = tl.arange(0, BLOCK)
    row = tl.load(x + tl.program_id(0) * width + at, at < width, 0).to(tl.float32)
    tl.store(y + tl.program_id(0) * width + at, row - tl.sum(row) / width, at < width)


@triton.jit
def added(a: tl.tensor, b: tl.tensor, y: tl.tensor, n: tl.tensor, BLOCK: tl.constexpr) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, tl.load(a + at, at < n) + tl.load(b + at, at < n), at < n)


@triton.jit
def accumulated(x: tl.tensor, y: tl.tensor, FIXED: tl.constexpr) -> None:
    at = tl.program_id(0) * 512 + tl.arange(0, 512)
    tl.atomic_add(y + at, tl.load(x + at), sem="relaxed" if FIXED else "acq_rel")


@triton.jit
def summed(x: tl.tensor, y: tl.tensor, FIXED: tl.constexpr) -> None:
    values = tl.load(x + tl.program_id(0) * 1024 + tl.arange(0, 1024))
    if FIXED:
        tl.atomic_add(y, tl.sum(values), sem="relaxed")
    else:
        tl.atomic_add(y + tl.zeros([1024], tl.int32), values, sem="relaxed")


@triton.jit
def sums_down(x: tl.tensor, y: tl.tensor, rows: tl.tensor, width: tl.tensor) -> None:
    at, total = tl.program_id(0) * 512 + tl.arange(0, 512), tl.zeros([512], tl.float32)
    for row in range(tl.program_id(1), rows, tl.num_programs(1)):
        total += tl.load(x + row * width + at)
    tl.atomic_add(y + at, total, sem="relaxed")


@triton.jit
def positions(y: tl.tensor, a: tl.tensor, b: tl.tensor, c: tl.tensor, FIXED: tl.constexpr) -> None:
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    if FIXED:
        a, b, c = 7, 13, 29
    tl.store(y + at, at % a + at // a % b + at // a // b % c)


@triton.jit
def series(x: tl.tensor, y: tl.tensor, FIXED: tl.constexpr) -> None:
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    values = tl.load(x + at).to(tl.float32 if FIXED else tl.float64)
    total = values
    for term in tl.static_range(96):
        total = total * values + 1 / (term + 2)
    tl.store(y + at, total.to(tl.float32))


@triton.jit
def byte_product(a: tl.tensor, b: tl.tensor, c: tl.tensor, n: tl.tensor, FIXED: tl.constexpr) -> None:
    rows, columns = tl.program_id(0) * 128 + tl.arange(0, 128), tl.program_id(1) * 128 + tl.arange(0, 128)
    total = tl.zeros([128, 128], tl.int32)
    for first in range(0, n, 64):
        inner = first + tl.arange(0, 64)
        at = inner[:, None] + columns[None, :] * n if FIXED else inner[:, None] * n + columns[None, :]
        total = tl.dot(
            tl.load(a + rows[:, None] * n + inner[None, :]), tl.load(b + at), total, out_dtype=tl.int32
        )
    tl.store(c + rows[:, None] * n + columns[None, :], total)


def fixes(random: Random, arch: str) -> Iterator[Fix]:
    n = random.randrange(12, 24) * MILLION
    x, y, halves = normal(n), zeros(n), normal(4 * n, dtype="bfloat16")
    yield triton_padded(arch, log_sum, 4 * n // 50272, halves, y, size=50257, block=8192)
    yield triton_padded(arch, centred, n // 1024, halves, halves, size=2001, block=2048)
    yield triton_padded(arch, added, n // 1024, x, x, y, size=n - 3, block=1024)
    for rule, few, many in (("one-element", (128, 4), (1024, 4)), ("small-blocks", (256, 1), (2048, 8))):
        faulty, fixed = (
            launch(arch, added, n // block, halves, halves, halves, n, warps=warps, BLOCK=block)
            for block, warps in (few, many)
        )
        yield Fix(rule, faulty, fixed)
    faulty, fixed = (launch(arch, sums_down, (32, parts), x, y, n // 16384, 16384) for parts in (1, 66))
    yield Fix("few-blocks", faulty, fixed)
    yield triton_twins("fenced-atomic", arch, accumulated, n // 512, x, y)
    yield triton_twins("contended-atomic", arch, summed, n // 16384, x, y)
    yield triton_twins("division", arch, positions, n // 1024, zeros(n, dtype="int32"), 7, 13, 29)
    yield triton_twins("fp64", arch, series, n // 1024, below(1, n, dtype="float32"), y)
    operand, result = below(100, 4096, 4096, dtype="int8"), zeros(4096, 4096, dtype="int32")
    yield triton_twins(
        "operand-layout", arch, byte_product, (32, 32), operand, operand, result, 4096, warps=8
    )
