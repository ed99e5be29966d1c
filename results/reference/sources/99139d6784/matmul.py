"""Triton places tiles itself, so most variants are one kernel at other tile sizes and pipeline depths."""

from dataclasses import replace
from typing import Any

import triton
import triton.language as tl

from xbackend.suite import Launch, Named

from . import _matmul_hopper as hopper
from ._matmul_parts import corner, store_tile

tma, specialized, persistent = hopper.tma, hopper.specialized, hopper.persistent
overlapped, clustered = hopper.overlapped, hopper.clustered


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
    top, left = corner(tl.program_id(0), M, N, ROWS, COLUMNS)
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
def _in_columns(first_rows: tl.tensor, K: tl.constexpr) -> Any:
    """Load each of these rows and the next three. Joined so, they lie transposed in shared memory."""
    even = tl.join(tl.load(first_rows), tl.load(first_rows + 2 * K))
    odd = tl.join(tl.load(first_rows + K), tl.load(first_rows + 3 * K))
    return tl.join(even, odd).permute(0, 2, 3, 1).reshape(4 * even.shape[0], even.shape[1])


@triton.jit
def matmul_in_halves(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    N: tl.constexpr,
    K: tl.constexpr,
    ROWS: tl.constexpr,
    HALF: tl.constexpr,
    TRANSPOSED: tl.constexpr,
) -> None:
    """A dot gives each thread four columns. With one for each half of the tile, a value of A serves eight."""
    top, left = tl.program_id(1) * ROWS, tl.program_id(0) * (2 * HALF)
    first, second = tl.zeros((ROWS, HALF), tl.float32), tl.zeros((ROWS, HALF), tl.float32)
    terms = tl.arange(0, 16)
    for k in range(0, K, 16):
        if TRANSPOSED:
            a_tile = _in_columns(
                a + top * K + k + 4 * tl.arange(0, ROWS // 4)[:, None] * K + terms[None, :], K
            )
        else:
            a_tile = tl.load(a + top * K + k + tl.arange(0, ROWS)[:, None] * K + terms[None, :])
        b_at = terms[:, None] * N + tl.arange(0, HALF)[None, :]
        b_first, b_second = tl.load(b + k * N + left + b_at), tl.load(b + k * N + left + HALF + b_at)
        first = tl.dot(a_tile, b_first, first, input_precision="ieee")
        second = tl.dot(a_tile, b_second, second, input_precision="ieee")
    # Adding zero copies a sum. Stored as it is, it would be tied to a register of the wrong bank.
    store_tile(c, top, left, first + 0, N)
    store_tile(c, top, left + HALF, second + 0, N)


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


def _in_halves(p: Named, t: Named, transposed: bool) -> Launch:
    rows, columns = 128, 128
    # Without tensor cores, three stages make two buffers.
    constants = {
        "N": p.n,
        "K": p.k,
        "ROWS": rows,
        "HALF": columns // 2,
        "TRANSPOSED": transposed,
        "num_stages": 3,
    }
    return Launch(matmul_in_halves, (t.a, t.b, t.c), (p.n // columns, p.m // rows), 128, constants)


def pipelined(p: Named, t: Named) -> Launch:
    return _in_halves(p, t, transposed=False)


def transposed(p: Named, t: Named) -> Launch:
    return _in_halves(p, t, transposed=True)


def tensor(p: Named, t: Named) -> Launch:
    # On sm_75 Triton uses no tensor cores, and takes many minutes to spell such a tile out.
    return replace(_tiled(p, t, (128, 256, 64), warps=8, stages=3), targets=("sm_80",))
