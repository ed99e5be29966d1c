"""Triton places tiles itself, so most variants are one kernel at other tile sizes and pipeline depths."""

from dataclasses import replace
from typing import Any

import triton
import triton.language as tl

from xbackend.suite import Launch, Named, TensorMap

from ..probes.matmul import persistent_grid

# Tiles are taken in bands of this many rows, so that those in flight share their inputs in L2.
BAND = tl.constexpr(16)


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
    _store(c, top, left, first + 0, N)
    _store(c, top, left + HALF, second + 0, N)


@triton.jit
def _summed(
    a_map: tl.tensor_descriptor,
    b_map: tl.tensor_descriptor,
    top: tl.tensor,
    left: tl.tensor,
    K: tl.constexpr,
    SPECIALIZE: tl.constexpr,
) -> Any:
    rows: tl.constexpr = a_map.block_shape[0]
    columns: tl.constexpr = b_map.block_shape[1]
    sums = tl.zeros((rows, columns), tl.float32)
    for k in tl.range(0, K, a_map.block_shape[1], warp_specialize=SPECIALIZE):
        sums = tl.dot(a_map.load((top, k)), b_map.load((k, left)), sums)
    return sums.to(tl.float16)


@triton.jit
def _store(c: tl.tensor, top: tl.tensor, left: tl.tensor, results: tl.tensor, N: tl.constexpr) -> None:
    rows, columns = top + tl.arange(0, results.shape[0]), left + tl.arange(0, results.shape[1])
    tl.store(c + rows[:, None] * N + columns[None, :], results)


@triton.jit
def matmul_tma(
    a_map: tl.tensor_descriptor,
    b_map: tl.tensor_descriptor,
    c: tl.tensor,
    M: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
) -> None:
    top, left = _corner(tl.program_id(0), M, N, a_map.block_shape[0], b_map.block_shape[1])
    _store(c, top, left, _summed(a_map, b_map, top, left, K, False), N)


@triton.jit
def matmul_specialized(
    a: tl.tensor, b: tl.tensor, c: tl.tensor, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr
) -> None:
    # Triton halves the tile for its two consumers. It does so rightly only with maps that the kernel makes.
    a_map = tl.make_tensor_descriptor(a, (M, K), (K, 1), (128, 64))
    b_map = tl.make_tensor_descriptor(b, (K, N), (N, 1), (64, 256))
    c_map = tl.make_tensor_descriptor(c, (M, N), (N, 1), (128, 256))
    top, left = _corner(tl.program_id(0), M, N, 128, 256)
    c_map.store((top, left), _summed(a_map, b_map, top, left, K, True))


@triton.jit
def matmul_persistent(
    a_map: tl.tensor_descriptor,
    b_map: tl.tensor_descriptor,
    c: tl.tensor,
    M: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
) -> None:
    rows: tl.constexpr = a_map.block_shape[0]
    columns: tl.constexpr = b_map.block_shape[1]
    # Flattened, the two loops are one pipeline, which fetches the next tile while this one is stored.
    for tile in tl.range(tl.program_id(0), M // rows * (N // columns), tl.num_programs(0), flatten=True):
        top, left = _corner(tile, M, N, rows, columns)
        _store(c, top, left, _summed(a_map, b_map, top, left, K, False), N)


@triton.jit
def _halves(x: tl.tensor) -> Any:
    return x.reshape(x.shape[0], 2, x.shape[1] // 2).permute(0, 2, 1).split()


@triton.jit
def _send(c_map: tl.tensor_descriptor, top: tl.tensor, left: tl.tensor, results: tl.tensor) -> None:
    """Stores go through shared memory too. A box of half a tile leaves room for a fourth stage."""
    if results.shape[1] == c_map.block_shape[1]:
        c_map.store((top, left), results)
    else:
        first, second = _halves(results)
        _send(c_map, top, left, first)
        _send(c_map, top, left + first.shape[1], second)


@triton.jit
def matmul_overlapped(
    a_map: tl.tensor_descriptor,
    b_map: tl.tensor_descriptor,
    c_map: tl.tensor_descriptor,
    M: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
) -> None:
    rows: tl.constexpr = a_map.block_shape[0]
    columns: tl.constexpr = b_map.block_shape[1]
    for tile in tl.range(tl.program_id(0), M // rows * (N // columns), tl.num_programs(0), flatten=True):
        top, left = _corner(tile, M, N, rows, columns)
        _send(c_map, top, left, _summed(a_map, b_map, top, left, K, False))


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


def _in_halves(p: Named, t: Named, rows: int, columns: int, transposed: bool) -> Launch:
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
    return _in_halves(p, t, 64, 128, transposed=False)


def transposed(p: Named, t: Named) -> Launch:
    return _in_halves(p, t, 128, 128, transposed=True)


def tensor(p: Named, t: Named) -> Launch:
    return _tiled(p, t, (128, 256, 64), warps=8, stages=3)


def _mapped(kernel: Any, p: Named, t: Named, c: Any, rows: int = 128, **constants: Any) -> Launch:
    return Launch(
        kernel,
        (TensorMap(t.a, (rows, 64)), TensorMap(t.b, (64, 256)), c),
        grid=p.m // 128 * (p.n // 256),
        block=256,
        constants={"M": p.m, "N": p.n, "K": p.k, **constants},
    )


def tma(p: Named, t: Named) -> Launch:
    return _mapped(matmul_tma, p, t, t.c, num_stages=4)


def _allocate(size: int, alignment: int, stream: int | None) -> Any:
    import torch

    return torch.empty(size, dtype=torch.uint8, device="cuda")


def specialized(p: Named, t: Named) -> Launch:
    # Each launch asks for global memory to write its tensor maps to.
    triton.set_allocator(_allocate)
    # On Hopper, Triton turns one warpgroup into a producer and two consumers.
    return replace(
        _mapped(matmul_specialized, p, t, t.c, num_stages=3),
        args=(t.a, t.b, t.c),
        block=128,
        targets=("sm_90a",),
    )


def persistent(p: Named, t: Named) -> Launch:
    return replace(_mapped(matmul_persistent, p, t, t.c, num_stages=4), grid=persistent_grid(p))


def overlapped(p: Named, t: Named) -> Launch:
    return replace(
        _mapped(matmul_overlapped, p, t, TensorMap(t.c, (128, 128)), num_stages=4), grid=persistent_grid(p)
    )


def clustered(p: Named, t: Named) -> Launch:
    # A program is a whole cluster, and Triton divides its tile between the blocks.
    launch = _mapped(matmul_overlapped, p, t, TensorMap(t.c, (256, 256)), rows=256, num_stages=3)
    return replace(launch, grid=persistent_grid(p), cluster=2)
