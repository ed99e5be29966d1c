"""Triton kernels that stream, and stencils."""

from collections.abc import Iterator
from random import Random

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from benchmarks.counts.cases import below, blocks, normal, zeros
from benchmarks.times.families import (
    MILLION,
    STENCIL,
    STREAMING,
    THOUSAND,
    family,
    whole,
)
from benchmarks.times.pending import Pending, triton_launch


@triton.jit
def geglu_gradient(x: tensor, dy: tensor, dx: tensor, width: tensor, BLOCK: constexpr) -> None:
    row, column = tl.program_id(0), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    at, inside = 2 * row * width + column, column < width
    gate, up = tl.load(x + at, inside).to(tl.float32), tl.load(x + at + width, inside).to(tl.float32)
    outer = tl.load(dy + row * width + column, inside).to(tl.float32)
    share = 0.5 + 0.5 * tl.erf(0.70710678 * gate)
    tl.store(dx + at, outer * up * (share + 0.39894228 * gate * tl.exp(-0.5 * gate * gate)), inside)
    tl.store(dx + at + width, outer * gate * share, inside)


@family(STREAMING, 32 * THOUSAND, 80 * MILLION)
def _geglu_gradient(size: int, random: Random) -> Iterator[Pending]:
    rows = whole(size / (width := random.choice([2730, 3072, 11_008])), 1)
    arrays = [normal(rows, each * width, dtype="bfloat16") for each in (2, 1, 2)]
    for block, warps in ((1024, 4), (128, 4), (4096, 8), (4096, 2), (512, 1)):
        yield triton_launch(
            geglu_gradient, (rows, blocks(width, block)), *arrays, width, warps=warps, BLOCK=block
        )


@triton.jit
def mix_experts(
    rows: tensor,
    places: tensor,
    gates: tensor,
    y: tensor,
    width: tensor,
    chosen: tensor,
    T: constexpr,
    C: constexpr,
) -> None:
    token = tl.program_id(0) * T + tl.arange(0, T)[:, None]
    column, total = tl.program_id(1) * C + tl.arange(0, C)[None, :], tl.zeros([T, C], tl.float32)
    for rank in range(chosen):
        place = tl.load(places + token * chosen + rank)
        total += tl.load(gates + token * chosen + rank) * tl.load(rows + place * width + column)
    tl.store(y + token * width + column, total)


@family(STREAMING, 32, 20 * THOUSAND)
def _mix_experts(size: int, random: Random) -> Iterator[Pending]:
    tokens, (width, chosen) = whole(size, 32), random.choice([(4096, 2), (2048, 6), (1024, 8)])
    n = tokens * chosen
    values = (
        normal(n, width, dtype="bfloat16"),
        below(n, n, fill="permutation"),
        normal(n),
        zeros(tokens, width, dtype="bfloat16"),
        width,
        chosen,
    )
    for rows, columns, warps in ((1, 1024, 4), (1, 128, 4), (8, 256, 4), (32, 16, 4), (16, 1024, 8)):
        yield triton_launch(
            mix_experts, (tokens // rows, width // columns), *values, warps=warps, T=rows, C=columns
        )


@triton.jit
def average_pool(x: tensor, y: tensor, side: tensor, channels: tensor, P: constexpr, C: constexpr) -> None:
    """Windows of 3 x 3 at a stride of 2, with channels last."""
    pixel = tl.program_id(0) * P + tl.arange(0, P)[:, None]
    channel, total = tl.program_id(1) * C + tl.arange(0, C)[None, :], tl.zeros([P, C], tl.float32)
    image, row, column = pixel // (side * side), pixel // side % side, pixel % side
    for tap in tl.static_range(9):
        down, across = 2 * row + tap // 3 - 1, 2 * column + tap % 3 - 1
        at = ((image * 2 * side + down) * 2 * side + across) * channels + channel
        total += tl.load(x + at, (down >= 0) & (across >= 0), 0)
    tl.store(y + pixel * channels + channel, total / 9)


@family(STENCIL, 64 * THOUSAND, 64 * MILLION)
def _average_pool(size: int, random: Random) -> Iterator[Pending]:
    side, channels = random.choice([(56, 64), (32, 128), (16, 384)])
    n = whole(size / channels, side * side)
    values = normal(4 * n, channels, dtype="float16"), zeros(n, channels, dtype="float16"), side, channels
    for pixels, depth, warps in ((16, 64, 4), (1, 64, 1), (64, 8, 4), (64, 64, 4), (4, 32, 4)):
        yield triton_launch(
            average_pool, (n // pixels, channels // depth), *values, warps=warps, P=pixels, C=depth
        )


@triton.jit
def advect(q: tensor, wind: tensor, out: tensor, side: tensor, W: constexpr, H: constexpr) -> None:
    """An upwind step in a periodic cube."""
    x = tl.program_id(0) * W + tl.arange(0, W)[None, :]
    y, z = tl.program_id(1) * H + tl.arange(0, H)[:, None], tl.program_id(2)
    at, inside = (z * side + y) * side + x, (x < side) & (y < side)
    own, change, stride = tl.load(q + at, inside), tl.zeros([H, W], tl.float32), 1
    for axis in tl.static_range(3):
        place = at // stride % side
        before = tl.load(q + at + tl.where(place == 0, side - 1, -1) * stride, inside)
        after = tl.load(q + at + tl.where(place == side - 1, 1 - side, 1) * stride, inside)
        speed = tl.load(wind + axis * side * side * side + at, inside)
        change += speed * tl.where(speed > 0, own - before, after - own)
        stride *= side
    tl.store(out + at, own - 0.1 * change, inside)


@family(STENCIL, 32, 352)
def _advect(size: int, random: Random) -> Iterator[Pending]:
    side = whole(size, 16)
    values = normal(side**3), normal(3, side**3), zeros(side**3), side
    for across, down, warps in ((64, 8, 4), (32, 32, 8), (16, 4, 2), (4, 64, 4), (128, 1, 4)):
        grid = blocks(side, across), blocks(side, down), side
        yield triton_launch(advect, grid, *values, warps=warps, W=across, H=down)
