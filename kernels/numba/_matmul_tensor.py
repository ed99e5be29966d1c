"""The kernel `matmul_tensor` of cuda/matmul.cu: `ldmatrix` and `mma.sync`, fed by asynchronous copies."""

from typing import Any

from numba import cuda
from numba.cuda.types import UniTuple, float32, uint32

from xbackend.suite import Launch, Named

from ._intrinsics import (
    inline_ptx_tuple,
    shared_vector_address,
    unrolled,
)
from ._matmul_parts import pack, store_pairs, thread_number
from ._matmul_tiles import (
    A_START,
    A_VECTORS,
    COLUMNS,
    block_place,
    filler,
    move_later,
    pipeline,
    tiled,
)

HALF_ROWS, HALF_DEPTH = 128, 32
HALF_STAGE = A_START + HALF_ROWS * A_VECTORS

_load_matrices, _load_transposed = (
    inline_ptx_tuple(
        f"ldmatrix.sync.aligned.m8n8.x4{layout}.shared.b16 {{$0, $1, $2, $3}}, [$4];",
        UniTuple(uint32, 4),
        uint32,
        volatile=True,
    )
    for layout in ("", ".trans")
)
_mma = inline_ptx_tuple(
    "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
    "{$0, $1, $2, $3}, {$4, $5, $6, $7}, {$8, $9}, {$10, $11, $12, $13};",
    UniTuple(float32, 4),
    *[uint32] * 6,
    *[float32] * 4,
)


# The vectors of a row are permuted, so that the eight rows of one ldmatrix lie in different banks.
@cuda.jit(device=True)
def _half_a_at(y: int, x: int) -> int:
    return A_START + y * A_VECTORS + (x ^ (y // 2 % 4))


@cuda.jit(device=True)
def _half_b_at(y: int, x: int) -> int:
    return y * (COLUMNS // 8) + (x ^ y % 8)


@cuda.jit(device=True)
def _lane_and_corner() -> tuple[int, int, int]:
    """Each of the four warps computes 64 x 64 sums."""
    thread = thread_number()
    return thread % 32, thread // 64 * 64, thread // 32 % 2 * 64


@cuda.jit(device=True)
def _multiply_add(s: Any, a: Any, b_low: int, b_high: int) -> None:
    s[0], s[1], s[2], s[3] = _mma(a[0], a[1], a[2], a[3], b_low, b_high, s[0], s[1], s[2], s[3])


def _add_matrices(half: int, sums: Any, tiles: Any, start: int) -> None:
    lane, top, left = _lane_and_corner()
    a = cuda.local.array((4, 4), uint32)
    for i in range(4):
        at = start + _half_a_at(top + 16 * i + lane % 16, 2 * half + lane // 16)
        a[i, 0], a[i, 1], a[i, 2], a[i, 3] = _load_matrices(shared_vector_address(tiles, at))
    for j in range(4):
        at = start + _half_b_at(16 * half + lane % 16, left // 8 + 2 * j + lane // 16)
        b = _load_transposed(shared_vector_address(tiles, at))
        for i in range(4):
            _multiply_add(sums[8 * i + 2 * j], a[i], b[0], b[1])
            _multiply_add(sums[8 * i + 2 * j + 1], a[i], b[2], b[3])


_multiply_halves = unrolled(HALF_DEPTH // 16, _add_matrices)


def _half_store(p: Named) -> Any:
    stride = p.n // 4

    def store(index: int, sums: Any, c: Any) -> None:
        # Of each 16 x 8 sums, a lane holds a pair in one row, and the pair eight rows below.
        lane, top, left = _lane_and_corner()
        first, second, low = sums[index // 2 * 2], sums[index // 2 * 2 + 1], index % 2 * 2
        row = block_place()[0] * HALF_ROWS + top + index // 8 * 16 + index % 2 * 8 + lane // 4
        at = row * stride + (block_place()[1] * COLUMNS + left) // 4 + index // 2 % 4 * 4
        store_pairs(c, at, pack(first[low], first[low + 1]), pack(second[low], second[low + 1]))

    return store


def tensor(p: Named, t: Named) -> Launch:
    fill = filler(p, t, HALF_ROWS, move_later, _half_a_at, _half_b_at)
    accumulate = pipeline(3, HALF_STAGE, p.k // HALF_DEPTH, fill, _multiply_halves)
    return tiled(p, t, HALF_ROWS, accumulate, _half_store(p), blocks=2)
