"""Triton kernels with one hazard each, which a constant or the launch mends."""

from collections.abc import Iterator
from random import Random

import triton
import triton.language as tl

from benchmarks.counts.cases import Value, below, normal, zeros
from benchmarks.counts.kernels.in_triton import MILLION, launch
from benchmarks.times.pairing import MULTIPROCESSORS, triton_padded, triton_twins
from benchmarks.times.plan import Fix
from xbackend.model.arch import arch_number


@triton.jit
def quantise_rows(
    x: tl.tensor, codes: tl.tensor, scales: tl.tensor, n: tl.tensor, BLOCK: tl.constexpr
) -> None:
    row, at = tl.program_id(0), tl.arange(0, BLOCK)
    values = tl.load(x + row * n + at, at < n, 0).to(tl.float32)
    top = tl.max(tl.abs(values))
    tl.store(codes + row * n + at, (values * (127 / top)).to(tl.int8), at < n)
    tl.store(scales + row, top)


@triton.jit
def gated_rows(x: tl.tensor, y: tl.tensor, n: tl.tensor, BLOCK: tl.constexpr) -> None:
    row = tl.program_id(0)
    for first in range(0, n, BLOCK):
        at = first + tl.arange(0, BLOCK)
        gate = tl.load(x + 2 * row * n + at, at < n).to(tl.float32)
        tl.store(
            y + row * n + at, gate * tl.sigmoid(gate) * tl.load(x + (2 * row + 1) * n + at, at < n), at < n
        )


@triton.jit
def gain_gradient(x: tl.tensor, dy: tl.tensor, out: tl.tensor, FIXED: tl.constexpr) -> None:
    """Each program sums 16 rows of 512 of the 4,096 columns."""
    columns, total = tl.program_id(0) * 512 + tl.arange(0, 512), tl.zeros([512], tl.float32)
    for row in tl.static_range(16):
        at = (16 * tl.program_id(1) + row) * 4096 + columns
        total += tl.load(x + at).to(tl.float32) * tl.load(dy + at).to(tl.float32)
    tl.atomic_add(out + columns, total, sem="relaxed" if FIXED else "acq_rel")


@triton.jit
def adagrad(
    p: tl.tensor, g: tl.tensor, s: tl.tensor, rate: tl.tensor, eps: tl.tensor, FIXED: tl.constexpr
) -> None:
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    if FIXED:
        rate, eps = rate.to(tl.float32), eps.to(tl.float32)
    gradient = tl.load(g + at)
    squares = tl.load(s + at) + gradient * gradient
    tl.store(s + at, squares)
    tl.store(p + at, tl.load(p + at) - rate * gradient / (tl.sqrt(squares) + eps))


@triton.jit
def channel_scale(
    x: tl.tensor, scales: tl.tensor, y: tl.tensor, pixels: tl.tensor, channels: tl.tensor, FIXED: tl.constexpr
) -> None:
    at = tl.program_id(0).to(tl.int32 if FIXED else tl.int64) * 1024 + tl.arange(0, 1024)
    tl.store(y + at, tl.load(x + at) * tl.load(scales + at // pixels % channels))


@triton.jit
def whole_row_softmax(x: tl.tensor, y: tl.tensor, BLOCK: tl.constexpr) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + at)
    powers = tl.exp(values - tl.max(values))
    tl.store(y + at, powers * (1 / tl.sum(powers)))


@triton.jit
def absolute_sums(x: tl.tensor, y: tl.tensor, n: tl.tensor, BLOCK: tl.constexpr) -> None:
    """The programs along the second axis share a row."""
    total = tl.zeros([BLOCK], tl.float32)
    for first in range(tl.program_id(1) * BLOCK, n, tl.num_programs(1) * BLOCK):
        at = first + tl.arange(0, BLOCK)
        total += tl.abs(tl.load(x + tl.program_id(0) * n + at, at < n, 0))
    tl.atomic_add(y + tl.program_id(0), tl.sum(total), sem="relaxed")


@triton.jit
def narrowed(x: tl.tensor, y: tl.tensor, BLOCK: tl.constexpr) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, tl.clamp(tl.load(x + at), -6.0, 6.0).to(tl.bfloat16))


@triton.jit
def fp8_linear(
    x: tl.tensor, w: tl.tensor, y: tl.tensor, n: tl.tensor, k: tl.tensor, FIXED: tl.constexpr
) -> None:
    rows, columns = tl.program_id(1) * 64 + tl.arange(0, 64), tl.program_id(0) * 128 + tl.arange(0, 128)
    total = tl.zeros([64, 128], tl.float32)
    for first in range(0, k, 128):
        inner = first + tl.arange(0, 128)
        at = columns[None, :] * k + inner[:, None] if FIXED else inner[:, None] * n + columns[None, :]
        total = tl.dot(tl.load(x + rows[:, None] * k + inner[None, :]), tl.load(w + at), total)
    tl.store(y + rows[:, None] * n + columns[None, :], (0.02 * total).to(tl.bfloat16))


def fixes(random: Random, arch: str) -> Iterator[Fix]:
    n = random.randrange(16, 32) * MILLION
    x, y, halves = normal(2 * n), zeros(2 * n), normal(2 * n, dtype="bfloat16")
    codes = zeros(2 * n, dtype="int8")
    yield triton_padded(
        arch, quantise_rows, n // 2048, halves, codes, zeros(n // 2048), size=3000, block=4096
    )
    yield triton_padded(arch, gated_rows, n // 5472, halves, halves, size=5461, block=1024)
    yield triton_twins("fenced-atomic", arch, gain_gradient, (8, n // 32768), halves, halves, zeros(4096))
    scalars = (Value("float64", number=each) for each in (0.01, 1e-8))
    yield triton_twins("fp64", arch, adagrad, n // 1024, x, x, below(1, n, dtype="float32"), *scalars)
    yield triton_twins("wide-index", arch, channel_scale, n // 512, halves, normal(192), halves, 729, 192)
    faulty, fixed = (
        launch(arch, whole_row_softmax, n // 16384, x, y, warps=warps, BLOCK=32768) for warps in (4, 16)
    )
    yield Fix("spill", faulty, fixed)
    faulty, fixed = (
        launch(arch, absolute_sums, (48, parts), x, y, n // 64, warps=8, BLOCK=4096) for parts in (1, 22)
    )
    yield Fix("few-blocks", faulty, fixed)
    rows = 4 * MULTIPROCESSORS
    faulty, fixed = (launch(arch, absolute_sums, rows, x, y, n // 512, BLOCK=block) for block in (256, 1024))
    yield Fix("few-loads", faulty, fixed)
    faulty, fixed = (
        launch(arch, narrowed, n // block, x, halves, warps=8, BLOCK=block) for block in (256, 1024)
    )
    yield Fix("one-element", faulty, fixed)
    if arch_number(arch) >= 89:
        tokens, weights = (normal(size, 2048, dtype="float8_e4m3fn") for size in (2048, 6144))
        yield triton_twins("operand-layout", arch, fp8_linear, (48, 32), tokens, weights, halves, 6144, 2048)
