"""The kernels of cuda/matmul.cu, with the same tiles. Indices into tiles count vectors of 16 bytes."""

from typing import Any

from numba import cuda
from numba.cuda.types import UniTuple, float32, int64, uint32, void

from xbackend.suite import Launch, Named, Tensor

from . import _matmul_hopper as hopper
from ._intrinsics import (
    global_vector_address,
    inline_ptx,
    inline_ptx_tuple,
    load_vector,
    shared_vector_address,
    store_vector,
    unrolled,
)
from ._matmul_parts import keep_rolled, pack, store_pairs, thread_number

tma, specialized, persistent = hopper.tma, hopper.specialized, hopper.persistent
overlapped, clustered = hopper.overlapped, hopper.clustered

SIDE = 32
THREADS, COLUMNS = 128, 128
FLOAT_ROWS, FLOAT_DEPTH = 64, 16
HALF_ROWS, HALF_DEPTH = 128, 32
# In either element type, a stage holds 512 vectors of B, and then four for each row of A.
A_START, A_VECTORS = 512, 4
FLOAT_STAGE, HALF_STAGE = (A_START + rows * A_VECTORS for rows in (FLOAT_ROWS, HALF_ROWS))
# Transposed, A has a row for each term. The padding spreads the words that a warp stores over all banks.
TURNED_A_VECTORS = FLOAT_ROWS // 4 + 1
TURNED_STAGE = A_START + FLOAT_DEPTH * TURNED_A_VECTORS

_copy = inline_ptx("cp.async.cg.shared.global [$0], [$1], 16;", void, uint32, int64, volatile=True)
_copy_word = inline_ptx("cp.async.ca.shared.global [$0], [$1], 4;", void, uint32, int64, volatile=True)
_commit = inline_ptx("cp.async.commit_group;", void, volatile=True)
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


@cuda.jit(device=True)
def _block() -> tuple[int, int]:
    return uint32(cuda.blockIdx.y), uint32(cuda.blockIdx.x)


def _flat(t: Named, dtype: str | None = None) -> tuple[Tensor, ...]:
    return tuple(each.view(0, each.size, dtype) for each in (t.a, t.b, t.c))


def naive(p: Named, t: Named) -> Launch:
    n, k = p.n, p.k

    @cuda.jit
    def matmul_naive(a: Any, b: Any, c: Any) -> None:
        row, column = _block()[0], uint32(cuda.grid(1))
        total, i = float32(0), uint32(0)
        while i < k:
            total += float32(a[row * k + i]) * float32(b[i * n + column])
            i = uint32(i + 1)
        c[row * n + column] = total

    return Launch(matmul_naive, _flat(t), grid=(n // 256, p.m), block=256)


def shared(p: Named, t: Named) -> Launch:
    n, k = p.n, p.k

    @cuda.jit(launch_bounds=(SIDE * SIDE, 2))
    def matmul_shared(a: Any, b: Any, c: Any) -> None:
        # Only if it knows the alignment does ptxas join the loads along a row.
        a_tile = cuda.shared.array((SIDE, SIDE), float32, alignment=16)
        b_tile = cuda.shared.array((SIDE, SIDE), float32)
        y, x = thread_number() // SIDE, thread_number() % SIDE
        row, column = _block()[0] * SIDE + y, _block()[1] * SIDE + x
        total, start = float32(0), uint32(0)
        while start < k:
            keep_rolled()
            a_tile[y, x] = a[row * k + start + x]
            b_tile[y, x] = b[(start + y) * n + column]
            cuda.syncthreads()
            for i in range(SIDE):
                total += a_tile[y, i] * b_tile[i, x]
            cuda.syncthreads()
            start = uint32(start + SIDE)
        c[row * n + column] = total

    return Launch(matmul_shared, _flat(t), grid=(n // SIDE, p.m // SIDE), block=SIDE * SIDE)


@cuda.jit(device=True)
def _move_now(tiles: Any, to: int, matrix: Any, index: int) -> None:
    store_vector(tiles, to, load_vector(matrix, index))


@cuda.jit(device=True)
def _move_later(tiles: Any, to: int, matrix: Any, index: int) -> None:
    _copy(shared_vector_address(tiles, to), global_vector_address(matrix, index))


def _filler(p: Named, t: Named, rows: int, move: Any, a_at: Any, b_at: Any) -> Any:
    """A device function that moves this thread's share of one step's tiles to the stage at `start`."""
    items = 16 // t.a.item_bytes
    a_stride, b_stride, b_vectors, depth = p.k // items, p.n // items, COLUMNS // items, A_VECTORS * items

    def part(index: int, tiles: Any, start: int, a: Any, b: Any, step: int) -> None:
        thread = thread_number()
        if index * THREADS < rows * A_VECTORS:
            y, x = thread // A_VECTORS + index * (THREADS // A_VECTORS), thread % A_VECTORS
            move(tiles, start + a_at(y, x), a, (_block()[0] * rows + y) * a_stride + step * A_VECTORS + x)
        y, x = thread // b_vectors + index * (THREADS // b_vectors), thread % b_vectors
        move(tiles, start + b_at(y, x), b, (step * depth + y) * b_stride + _block()[1] * b_vectors + x)

    return unrolled(A_START // THREADS, part)


def _pipeline(stages: int, stage: int, steps: int, fill: Any, multiply: Any) -> Any:
    """A device function that multiplies each step's tiles while those of the next steps are copied."""
    wait = inline_ptx(f"cp.async.wait_group {stages - 2};", void, volatile=True)
    words = stages * stage * 4

    @cuda.jit(device=True, forceinline=True)
    def run(sums: Any, a: Any, b: Any) -> None:
        tiles = cuda.shared.array(words, uint32, alignment=16)
        for first in range(stages - 1):
            if first < steps:
                fill(tiles, first * stage, a, b, first)
            _commit()
        step = uint32(0)
        while step < steps:
            keep_rolled()
            wait()
            # This also frees the stage that the last step read.
            cuda.syncthreads()
            ahead = uint32(step + stages - 1)
            if ahead < steps:
                fill(tiles, ahead % stages * stage, a, b, ahead)
            _commit()
            multiply(sums, tiles, step % stages * stage)
            step = uint32(step + 1)

    return run


def _zero(index: int, sums: Any) -> None:
    for part in range(4):
        sums[index, part] = 0


@cuda.jit(device=True)
def _float_a_at(y: int, x: int) -> int:
    return A_START + y * A_VECTORS + x


@cuda.jit(device=True)
def _float_b_at(y: int, x: int) -> int:
    return y * (COLUMNS // 4) + x


@cuda.jit(device=True)
def _place() -> tuple[int, int]:
    """In an 8 x 16 grid of threads. Each takes every 8th row, and every 16th vector of columns."""
    lane, warp = thread_number() % 32, thread_number() // 32
    return warp // 2 * 4 + lane // 16 * 2 + lane % 2, warp % 2 * 8 + lane // 2 % 8


def _add_products(k: int, sums: Any, tiles: Any, start: int) -> None:
    y, x = _place()
    for j in range(2):
        b = load_vector(tiles, start + _float_b_at(k, x + 16 * j))
        for i in range(8):
            scale = uint32(load_vector(tiles, start + _float_a_at(y + 8 * i, k // 4))[k % 4]).view(float32)
            for part in range(4):
                sums[2 * i + j, part] += scale * uint32(b[part]).view(float32)


_multiply_floats = unrolled(FLOAT_DEPTH, _add_products)


@cuda.jit(device=True)
def _as_words(x: float, y: float, z: float, w: float) -> tuple[int, ...]:
    return float32(x).view(uint32), float32(y).view(uint32), float32(z).view(uint32), float32(w).view(uint32)


def _register_tiles(p: Named, t: Named, accumulate: Any) -> Launch:
    stride = p.n // 4

    def store(index: int, sums: Any, c: Any) -> None:
        y, x = _place()
        row, vector = _block()[0] * FLOAT_ROWS + y + index // 2 * 8, _block()[1] * (COLUMNS // 4) + x
        s = sums[index]
        store_vector(c, row * stride + vector + index % 2 * 16, _as_words(s[0], s[1], s[2], s[3]))

    return _tiled(p, t, FLOAT_ROWS, accumulate, store, blocks=3)


def _tiled(p: Named, t: Named, rows: int, accumulate: Any, store: Any, blocks: int) -> Launch:
    """Each thread keeps its sums in fours, and each call of `store` writes four.

    `blocks` is as many for a multiprocessor as leave a thread registers for its sums and their inputs.
    """
    fours = rows * COLUMNS // THREADS // 4
    zero_all, store_all = unrolled(fours, _zero), unrolled(fours, store)

    @cuda.jit(launch_bounds=(THREADS, blocks))
    def matmul_tiled(a: Any, b: Any, c: Any) -> None:
        sums = cuda.local.array((fours, 4), float32)
        zero_all(sums)
        accumulate(sums, a, b)
        store_all(sums, c)

    return Launch(matmul_tiled, _flat(t, "int64"), grid=(p.n // COLUMNS, p.m // rows), block=THREADS)


def registers(p: Named, t: Named) -> Launch:
    fill = _filler(p, t, FLOAT_ROWS, _move_now, _float_a_at, _float_b_at)
    steps, words = p.k // FLOAT_DEPTH, FLOAT_STAGE * 4

    @cuda.jit(device=True, forceinline=True)
    def accumulate(sums: Any, a: Any, b: Any) -> None:
        tiles = cuda.shared.array(words, uint32, alignment=16)
        step = uint32(0)
        while step < steps:
            keep_rolled()
            fill(tiles, 0, a, b, step)
            cuda.syncthreads()
            _multiply_floats(sums, tiles, 0)
            cuda.syncthreads()
            step = uint32(step + 1)

    return _register_tiles(p, t, accumulate)


def pipelined(p: Named, t: Named) -> Launch:
    fill = _filler(p, t, FLOAT_ROWS, _move_later, _float_a_at, _float_b_at)
    return _register_tiles(p, t, _pipeline(2, FLOAT_STAGE, p.k // FLOAT_DEPTH, fill, _multiply_floats))


def _add_turned_product(turn: int, sums: Any, a: Any, b: Any) -> None:
    # The order snakes, so that each FFMA finds one operand in the reuse cache, and reads only two.
    j = turn // 8
    i = 7 - turn % 8 if j % 2 else turn % 8
    sums[2 * i + j // 4, j % 4] += uint32(a[i // 4, i % 4]).view(float32) * uint32(b[j // 4, j % 4]).view(
        float32
    )


_add_all_turned_products = unrolled(64, _add_turned_product)


def _add_turned_products(k: int, sums: Any, tiles: Any, start: int) -> None:
    (y, x), a, b = _place(), cuda.local.array((2, 4), uint32), cuda.local.array((2, 4), uint32)
    for i in range(2):
        a[i, 0], a[i, 1], a[i, 2], a[i, 3] = load_vector(
            tiles, start + A_START + k * TURNED_A_VECTORS + y + 8 * i
        )
    for j in range(2):
        b[j, 0], b[j, 1], b[j, 2], b[j, 3] = load_vector(tiles, start + _float_b_at(k, x + 16 * j))
    _add_all_turned_products(sums, a, b)


def transposed(p: Named, t: Named) -> Launch:
    a_stride, b_stride, b_vectors = p.k, p.n // 4, COLUMNS // 4

    def move(index: int, tiles: Any, start: int, a: Any, b: Any, step: int) -> None:
        """A is stored transposed, a word at a time."""
        thread, (down, right) = thread_number(), _block()
        y, k = thread // 8 + index // 2 * 16, thread % 8 + index % 2 * 8
        word = (down * FLOAT_ROWS + y) * a_stride + step * FLOAT_DEPTH + k
        to = shared_vector_address(tiles, start + A_START + k * TURNED_A_VECTORS) + 4 * y
        _copy_word(to, global_vector_address(a, 0) + 4 * int64(word))
        if index < A_START // THREADS:
            y, x = thread // b_vectors + index * (THREADS // b_vectors), thread % b_vectors
            vector = (step * FLOAT_DEPTH + y) * b_stride + right * b_vectors + x
            _move_later(tiles, start + _float_b_at(y, x), b, vector)

    def store(index: int, sums: Any, c: Any) -> None:
        y, x = _place()
        row = _block()[0] * FLOAT_ROWS + index // 8 * 32 + 4 * y + index // 2 % 4
        # Adding zero copies a sum. Stored as it is, it would be tied to a register of the wrong bank.
        s, zero = sums[index], float32(0)
        words = _as_words(s[0] + zero, s[1] + zero, s[2] + zero, s[3] + zero)
        store_vector(c, row * b_stride + _block()[1] * b_vectors + x + index % 2 * 16, words)

    fill, multiply = (
        unrolled(FLOAT_ROWS * FLOAT_DEPTH // THREADS, move),
        unrolled(FLOAT_DEPTH, _add_turned_products),
    )
    return _tiled(
        p, t, FLOAT_ROWS, _pipeline(2, TURNED_STAGE, p.k // FLOAT_DEPTH, fill, multiply), store, blocks=4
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
        row = _block()[0] * HALF_ROWS + top + index // 8 * 16 + index % 2 * 8 + lane // 4
        at = row * stride + (_block()[1] * COLUMNS + left) // 4 + index // 2 % 4 * 4
        store_pairs(c, at, pack(first[low], first[low + 1]), pack(second[low], second[low + 1]))

    return store


def tensor(p: Named, t: Named) -> Launch:
    fill = _filler(p, t, HALF_ROWS, _move_later, _half_a_at, _half_b_at)
    accumulate = _pipeline(3, HALF_STAGE, p.k // HALF_DEPTH, fill, _multiply_halves)
    return _tiled(p, t, HALF_ROWS, accumulate, _half_store(p), blocks=2)
