"""Triton places tiles itself, so most variants are one kernel at other tile sizes and pipeline depths."""

from dataclasses import replace
from typing import Any

import triton
import triton.language as tl

from xbackend.suite import Launch, Named, PerSM

# Tiles are taken in bands of this many rows, so that those in flight share their inputs in L2.
BAND = tl.constexpr(8)


@triton.jit
def matmul_naive(
    a: tl.tensor, b: tl.tensor, c: tl.tensor, N: tl.constexpr, K: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    row, columns = tl.program_id(1), tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK,), tl.float32)
    a_item, b_row = a + row * K, b + columns
    # The other two compilers unroll this loop unasked.
    for _ in tl.range(K, loop_unroll_factor=16):
        total += tl.load(a_item).to(tl.float32) * tl.load(b_row).to(tl.float32)
        a_item += 1
        b_row += N
    tl.store(c + row * N + columns, total)


@triton.jit
def _corner(
    tile: tl.tensor, M: tl.constexpr, N: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr
) -> Any:
    across: tl.constexpr = N // COLUMNS
    down, right = tl.swizzle2d(tile // across, tile % across, M // ROWS, across, BAND)
    return down * ROWS, right * COLUMNS


@triton.jit
def matmul_tiled(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    M: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    top, left = _corner(tl.program_id(0), M, N, ROWS, COLUMNS)
    rows, columns = top + tl.arange(0, ROWS)[:, None], left + tl.arange(0, COLUMNS)[None, :]
    a_tile = a + rows * K + tl.arange(0, DEPTH)[None, :]
    b_tile = b + tl.arange(0, DEPTH)[:, None] * N + columns
    sums = tl.zeros((ROWS, COLUMNS), tl.float32)
    for _ in range(K // DEPTH):
        # The default would round float32 inputs to TF32.
        sums = tl.dot(tl.load(a_tile), tl.load(b_tile), sums, input_precision="ieee")
        a_tile += DEPTH
        b_tile += DEPTH * N
    tl.store(c + rows * N + columns, sums)


@triton.jit
def matmul_tma(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    M: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    a_map = tl.make_tensor_descriptor(a, (M, K), (K, 1), (ROWS, DEPTH))
    b_map = tl.make_tensor_descriptor(b, (K, N), (N, 1), (DEPTH, COLUMNS))
    c_map = tl.make_tensor_descriptor(c, (M, N), (N, 1), (ROWS, COLUMNS // 2))
    # A block takes several tiles, so that it makes its tensor maps only once.
    for tile in range(tl.program_id(0), M // ROWS * (N // COLUMNS), tl.num_programs(0)):
        top, left = _corner(tile, M, N, ROWS, COLUMNS)
        sums = tl.zeros((ROWS, COLUMNS), tl.float32)
        for k in range(0, K, DEPTH):
            sums = tl.dot(a_map.load((top, k)), b_map.load((k, left)), sums)
        # Stores go through shared memory too. Half a tile at a time leaves room for a fourth stage.
        first, second = sums.to(c_map.dtype).reshape(ROWS, 2, COLUMNS // 2).permute(0, 2, 1).split()
        c_map.store((top, left), first)
        c_map.store((top, left + COLUMNS // 2), second)


def naive(p: Named, t: Named) -> Launch:
    block = 256
    constants = {"N": p.n, "K": p.k, "BLOCK": block}
    return Launch(matmul_naive, (t.a, t.b, t.c), grid=(p.n // block, p.m), block=block, constants=constants)


def _tiled(p: Named, t: Named, tile: tuple[int, int, int], warps: int, stages: int) -> Launch:
    rows, columns, depth = tile
    sizes = {"M": p.m, "N": p.n, "K": p.k, "ROWS": rows, "COLUMNS": columns, "DEPTH": depth}
    return Launch(
        matmul_tiled,
        (t.a, t.b, t.c),
        grid=p.m // rows * (p.n // columns),
        block=32 * warps,
        constants={**sizes, "num_stages": stages},
    )


def shared(p: Named, t: Named) -> Launch:
    return _tiled(p, t, (32, 32, 32), warps=32, stages=1)


def registers(p: Named, t: Named) -> Launch:
    return _tiled(p, t, (64, 128, 16), warps=4, stages=1)


def pipelined(p: Named, t: Named) -> Launch:
    # Without tensor cores, three stages make two buffers.
    return _tiled(p, t, (64, 128, 16), warps=4, stages=3)


def tensor(p: Named, t: Named) -> Launch:
    return _tiled(p, t, (128, 256, 64), warps=8, stages=3)


def _allocate(size: int, alignment: int, stream: int | None) -> Any:
    import torch

    return torch.empty(size, dtype=torch.uint8, device="cuda")


def tma(p: Named, t: Named) -> Launch:
    # Each launch asks for global memory to write its tensor maps to.
    triton.set_allocator(_allocate)
    launch = tensor(p, t)
    return replace(launch, kernel=matmul_tma, grid=PerSM(1, launch.grid_dimensions(1)[0]))
