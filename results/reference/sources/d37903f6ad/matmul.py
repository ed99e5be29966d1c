"""The kernels of cuda/matmul.cu, with the same tiles. Indices into tiles count vectors of 16 bytes."""

from typing import Any

from numba import cuda
from numba.cuda.types import UniTuple, float32, int32, int64, uint32, void

from xbackend.suite import Launch, Named, Tensor

from . import _tma
from ._intrinsics import (
    global_vector_address,
    inline_ptx,
    inline_ptx_tuple,
    load_vector,
    shared_vector_address,
    store_vector,
    unrolled,
)
from ._tma import MAP_VECTORS

SIDE = 32
THREADS, COLUMNS = 128, 128
FLOAT_ROWS, FLOAT_DEPTH = 64, 16
HALF_ROWS, HALF_DEPTH = 128, 32
# In either element type, a stage holds 512 vectors of B, and then four for each row of A.
A_START, A_VECTORS = 512, 4
FLOAT_STAGE, HALF_STAGE = (A_START + rows * A_VECTORS for rows in (FLOAT_ROWS, HALF_ROWS))
_NO_SCRATCH = Tensor("nothing", "int32", (0,))

_keep_rolled = inline_ptx('.pragma "nounroll";', void, volatile=True)
_copy = inline_ptx("cp.async.cg.shared.global [$0], [$1], 16;", void, uint32, int64, volatile=True)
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
_pack = inline_ptx("cvt.rn.f16x2.f32 $0, $2, $1;", uint32, float32, float32)
_join = inline_ptx("mov.b64 $0, {$1, $2};", int64, uint32, uint32)


# With signed indices, every division and subscript would provide for negative numbers.
@cuda.jit(device=True)
def _thread() -> int:
    return uint32(cuda.threadIdx.x)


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
        y, x = _thread() // SIDE, _thread() % SIDE
        row, column = _block()[0] * SIDE + y, _block()[1] * SIDE + x
        total, start = float32(0), uint32(0)
        while start < k:
            _keep_rolled()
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
        thread = _thread()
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
    def run(sums: Any, a: Any, b: Any, scratch: Any) -> None:
        tiles = cuda.shared.array(words, uint32, alignment=16)
        for first in range(stages - 1):
            if first < steps:
                fill(tiles, first * stage, a, b, first)
            _commit()
        step = uint32(0)
        while step < steps:
            _keep_rolled()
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
    lane, warp = _thread() % 32, _thread() // 32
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


def _register_tiles(p: Named, t: Named, accumulate: Any) -> Launch:
    stride = p.n // 4

    def store(index: int, sums: Any, c: Any) -> None:
        y, x = _place()
        row, vector = _block()[0] * FLOAT_ROWS + y + index // 2 * 8, _block()[1] * (COLUMNS // 4) + x
        s = sums[index]
        words = (
            float32(s[0]).view(uint32),
            float32(s[1]).view(uint32),
            float32(s[2]).view(uint32),
            float32(s[3]).view(uint32),
        )
        store_vector(c, row * stride + vector + index % 2 * 16, words)

    return _tiled(p, t, FLOAT_ROWS, accumulate, store)


def _tiled(
    p: Named, t: Named, rows: int, accumulate: Any, store: Any, scratch: Tensor = _NO_SCRATCH
) -> Launch:
    """Each thread keeps its sums in fours, and each call of `store` writes four."""
    fours = rows * COLUMNS // THREADS // 4
    zero_all, store_all = unrolled(fours, _zero), unrolled(fours, store)

    # As many blocks as leave a thread registers for its sums and their inputs.
    @cuda.jit(launch_bounds=(THREADS, 3 if rows == FLOAT_ROWS else 2))
    def matmul_tiled(a: Any, b: Any, c: Any, scratch: Any) -> None:
        sums = cuda.local.array((fours, 4), float32)
        zero_all(sums)
        accumulate(sums, a, b, scratch)
        store_all(sums, c)

    args = (*_flat(t, "int64"), scratch)
    return Launch(matmul_tiled, args, grid=(p.n // COLUMNS, p.m // rows), block=THREADS)


def registers(p: Named, t: Named) -> Launch:
    fill = _filler(p, t, FLOAT_ROWS, _move_now, _float_a_at, _float_b_at)
    steps, words = p.k // FLOAT_DEPTH, FLOAT_STAGE * 4

    @cuda.jit(device=True, forceinline=True)
    def accumulate(sums: Any, a: Any, b: Any, scratch: Any) -> None:
        tiles = cuda.shared.array(words, uint32, alignment=16)
        step = uint32(0)
        while step < steps:
            _keep_rolled()
            fill(tiles, 0, a, b, step)
            cuda.syncthreads()
            _multiply_floats(sums, tiles, 0)
            cuda.syncthreads()
            step = uint32(step + 1)

    return _register_tiles(p, t, accumulate)


def pipelined(p: Named, t: Named) -> Launch:
    fill = _filler(p, t, FLOAT_ROWS, _move_later, _float_a_at, _float_b_at)
    return _register_tiles(p, t, _pipeline(2, FLOAT_STAGE, p.k // FLOAT_DEPTH, fill, _multiply_floats))


# The vectors of a row are permuted, so that the eight rows of one ldmatrix lie in different banks.
@cuda.jit(device=True)
def _half_a_at(y: int, x: int) -> int:
    return A_START + y * A_VECTORS + (x ^ (y // 2 % 4))


@cuda.jit(device=True)
def _half_b_at(y: int, x: int) -> int:
    # The left and right halves lie apart, since TMA permutes rows of at most 128 bytes.
    return (x // 8 * HALF_DEPTH + y) * 8 + (x % 8 ^ y % 8)


@cuda.jit(device=True)
def _lane_and_corner() -> tuple[int, int, int]:
    """Each of the four warps computes 64 x 64 sums."""
    thread = _thread()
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


@cuda.jit(device=True)
def _store_pairs(c: Any, row: int, first: int, second: int) -> None:
    """Four lanes hold 16 halves, as a pair from each eight. Neighbours trade one, to fill whole sectors."""
    odd = _thread() % 2
    traded = uint32(cuda.shfl_xor_sync(0xFFFFFFFF, int32(first if odd else second), 1))
    c[row + 2 * odd + _thread() // 2 % 2] = _join(traded if odd else first, second if odd else traded)


def _half_store(p: Named) -> Any:
    stride = p.n // 4

    def store(index: int, sums: Any, c: Any) -> None:
        # Of each 16 x 8 sums, a lane holds a pair in one row, and the pair eight rows below.
        lane, top, left = _lane_and_corner()
        first, second, low = sums[index // 2 * 2], sums[index // 2 * 2 + 1], index % 2 * 2
        row = _block()[0] * HALF_ROWS + top + index // 8 * 16 + index % 2 * 8 + lane // 4
        at = row * stride + (_block()[1] * COLUMNS + left) // 4 + index // 2 % 4 * 4
        _store_pairs(c, at, _pack(first[low], first[low + 1]), _pack(second[low], second[low + 1]))

    return store


def _half_pipeline(p: Named, t: Named) -> Any:
    fill = _filler(p, t, HALF_ROWS, _move_later, _half_a_at, _half_b_at)
    return _pipeline(3, HALF_STAGE, p.k // HALF_DEPTH, fill, _multiply_halves)


def tensor(p: Named, t: Named) -> Launch:
    return _tiled(p, t, HALF_ROWS, _half_pipeline(p, t), _half_store(p))


def tma(p: Named, t: Named) -> Launch:
    make_a_map = _tma.map_maker((p.m, p.k), box=(HALF_ROWS, HALF_DEPTH))
    make_b_map = _tma.map_maker((p.k, p.n), box=(HALF_DEPTH, COLUMNS // 2))
    steps, across, without_tma = p.k // HALF_DEPTH, p.n // COLUMNS, _half_pipeline(p, t)
    # After the two stages come the drafts of the two maps, and a barrier for each stage.
    drafts, barriers = 2 * HALF_STAGE, 2 * HALF_STAGE + 2 * MAP_VECTORS
    words = 4 * (barriers + 2)

    @cuda.jit(device=True)
    def fetch(tiles: Any, step: int, a_map: int, b_map: int) -> None:
        start, barrier = step % 2 * HALF_STAGE, shared_vector_address(tiles, barriers + step % 2)
        top, left, k = _block()[0] * HALF_ROWS, _block()[1] * COLUMNS, step * HALF_DEPTH
        _tma.expect_bytes(barrier, 16 * HALF_STAGE)
        _tma.load_box(shared_vector_address(tiles, start + A_START), a_map, top, k, barrier)
        for half in range(2):
            to = shared_vector_address(tiles, start + _half_b_at(0, 8 * half))
            _tma.load_box(to, b_map, k, left + half * (COLUMNS // 2), barrier)

    @cuda.jit(device=True, forceinline=True)
    def accumulate(sums: Any, a: Any, b: Any, maps: Any) -> None:
        if not _tma.is_available():
            without_tma(sums, a, b, maps)
            return
        # The hardware's permutation of a row depends on the address, and repeats after 1024 bytes.
        tiles = cuda.shared.array(words, uint32, alignment=1024)
        own = 2 * MAP_VECTORS * (_block()[0] * across + _block()[1])
        a_map, b_map = global_vector_address(maps, own), global_vector_address(maps, own + MAP_VECTORS)
        if _thread() < 32:
            make_a_map(a_map, shared_vector_address(tiles, drafts), global_vector_address(a, 0))
            make_b_map(b_map, shared_vector_address(tiles, drafts + MAP_VECTORS), global_vector_address(b, 0))
        if _thread() == 0:
            for first in range(2):
                _tma.make_barrier(shared_vector_address(tiles, barriers + first))
                fetch(tiles, first, a_map, b_map)
        cuda.syncthreads()
        step = uint32(0)
        while step < steps:
            _keep_rolled()
            _tma.wait(shared_vector_address(tiles, barriers + step % 2), step // 2 % 2)
            _multiply_halves(sums, tiles, step % 2 * HALF_STAGE)
            cuda.syncthreads()
            if _thread() == 0 and step + 2 < steps:
                fetch(tiles, step + 2, a_map, b_map)
            step = uint32(step + 1)

    maps = Tensor("maps", "int32", (4 * 2 * MAP_VECTORS * (p.m // HALF_ROWS) * across,))
    return _tiled(p, t, HALF_ROWS, accumulate, _half_store(p), maps)
