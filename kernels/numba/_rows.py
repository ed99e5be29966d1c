"""The Row of cuda/_rows.cuh, as two device functions. Indices into a row count vectors of 16 bytes."""

from collections.abc import Callable
from typing import Any

from numba import cuda
from numba.cuda.types import UniTuple, float32, int64, uint32, uint64, void

from xbackend.suite import Launch, Named, Scalar, Tensor, cdiv

from ..probes._row_tiles import NAIVE_THREADS, WARP, RowTile, block_tile, cluster_tile
from ._elements import NARROW, PACK_HIGH_LOW, WIDEN, stored
from ._intrinsics import (
    global_vector_address,
    inline_ptx,
    inline_ptx_tuple,
    load_vector,
    store_vector,
    unrolled,
)
from ._reductions import NO_TOTAL, Reduction, adder, merger

_keep_rolled = inline_ptx('.pragma "nounroll";', void, volatile=True)
_load_last = inline_ptx_tuple(
    "ld.global.cs.v4.u32 {$0, $1, $2, $3}, [$4];", UniTuple(uint32, 4), int64, volatile=True
)
_store_last = inline_ptx(
    "st.global.cs.v4.u32 [$0], {$1, $2, $3, $4};", void, int64, *[uint32] * 4, volatile=True
)


_permute = inline_ptx("prmt.b32 $0, $1, 0, $2;", float32, uint32, uint32)


@cuda.jit(device=True, forceinline=True)
def _half(word: int, is_high: int) -> Any:
    return uint32(word & 0xFFFF0000 if is_high else word << 16).view(float32)


@cuda.jit(device=True, forceinline=True)
def _half_again(word: int, is_high: int) -> Any:
    """The same by other instructions, or the compiler would keep the floats, in twice the registers."""
    return _permute(word, 0x3244 if is_high else 0x1044)


def bounds(tile: RowTile) -> tuple[int, int]:
    """Launch bounds that leave a thread 64 registers."""
    return tile.threads, 1024 // tile.threads


def element_reader(dtype: str, half: Any = _half) -> Any:
    """A device function that returns the `i`th element of a vector's four words."""
    if dtype == "float32":
        return cuda.jit(lambda words, i: uint32(words[i]).view(float32), device=True, forceinline=True)
    return cuda.jit(lambda words, i: half(uint32(words[i // 2]), i % 2), device=True, forceinline=True)


def _word_maker(dtype: str) -> Any:
    """A device function that returns the `i`th word of a vector of these values."""
    if dtype == "float32":
        return cuda.jit(lambda values, i: float32(values[i]).view(uint32), device=True, forceinline=True)
    pack = PACK_HIGH_LOW[dtype]
    return cuda.jit(lambda values, i: pack(values[2 * i + 1], values[2 * i]), device=True, forceinline=True)


def row_steps(p: Named, tile: RowTile, reduction: Reduction, results: Any) -> tuple[Any, Any]:
    """The device functions `reduce(x, held)` and `write(x, y, held, loose, given)`.

    `reduce` returns the total and the thread's loose element. `held` has four words for each vector.
    `results(values, count, column, given)` replaces `count` values from `column` on with their results.
    """
    columns, width, vectors, blocks, threads = p.columns, tile.width, tile.vectors, tile.blocks, tile.threads
    alignment, team, nothing, items = tile.alignment, blocks * threads, reduction.nothing, vectors * width
    tiles = cdiv(columns // width, team * vectors)
    # Every row has this many of each thread's vectors in each tile.
    sure = (columns - alignment) // width // team if tiles == 1 else vectors * (columns % (team * items) == 0)
    widen, narrow, element, word = (
        WIDEN[p.dtype],
        NARROW[p.dtype],
        element_reader(p.dtype),
        _word_maker(p.dtype),
    )
    element_again = element_reader(p.dtype, _half_again)
    add_vector, add_one = adder(reduction, width), adder(reduction, 1)
    (prepare, merge), slot_count = merger(reduction, tile), team // WARP + 1
    # What is used for the last time leaves L2 first. That pays only if other tiles wait there.
    streams = tiles > 1
    bits = int(nothing.view("uint32"))
    blank = bits if p.dtype == "float32" else bits | bits >> 16

    @cuda.jit(device=True, forceinline=True)
    def place() -> tuple[int, int, int, int]:
        """The thread's number in its row; the row's start, its first vector's column, and its vectors."""
        block = uint32(cuda.blockIdx.x)
        start = uint64(block // uint32(blocks)) * uint64(columns)
        head = uint32(min(uint32(-int64(start)) & (alignment - 1), columns) if alignment else 0)
        member = uint32(block % uint32(blocks) * threads + cuda.threadIdx.x)
        return member, start, head, uint32(uint32(columns - head) // uint32(width))

    @cuda.jit(device=True, forceinline=True)
    def loose_column() -> int:
        member, _, head, count = place()
        return uint32(member if member < head else member + count * width)

    def load(v: int, x: Any, held: Any, number: int, is_last_use: bool) -> None:
        member, start, head, count = place()
        index, words = (
            uint32((number * vectors + v) * team + member),
            (uint32(blank), uint32(blank), uint32(blank), uint32(blank)),
        )
        if v < sure or index < count:
            at = (start + head) // uint64(width) + index
            words = _load_last(global_vector_address(x, at)) if is_last_use else load_vector(x, at)
        held[v, 0], held[v, 1], held[v, 2], held[v, 3] = words

    def add(v: int, total: Any, held: Any) -> None:
        values = cuda.local.array(width, float32)
        for i in range(width):
            values[i] = element(held[v], i)
        add_vector(total, values)

    def store(v: int, y: Any, held: Any, number: int, given: Any) -> None:
        member, start, head, count = place()
        index = uint32((number * vectors + v) * team + member)
        if v < sure or index < count:
            values = cuda.local.array(width, float32)
            for i in range(width):
                values[i] = element_again(held[v], i)
            results(values, width, uint32(head + index * width), given)
            at = (start + head) // uint64(width) + index
            words = word(values, 0), word(values, 1), word(values, 2), word(values, 3)
            if streams:
                _store_last(global_vector_address(y, at), words[0], words[1], words[2], words[3])
            else:
                store_vector(y, at, words)

    load_tile, add_tile, store_tile = (unrolled(vectors, each) for each in (load, add, store))

    @cuda.jit(device=True, forceinline=True)
    def reduce(x: Any, held: Any) -> Any:
        slots = cuda.shared.array((slot_count, 2), float32, alignment=16)
        prepare(slots)
        member, start, _, _ = place()
        total, loose = cuda.local.array(2, float32), nothing
        total[0], total[1] = NO_TOTAL
        if alignment and loose_column() < columns:
            loose = widen(x[start + loose_column()])
        number = uint32(max(tiles - 1, 0))
        while number > 0:
            _keep_rolled()
            load_tile(x, held, number, False)
            add_tile(total, held)
            number = uint32(number - 1)
        load_tile(x, held, 0, streams)
        add_tile(total, held)
        if alignment:
            add_one(total, (loose,))
        return merge(total, member, slots), loose

    @cuda.jit(device=True, forceinline=True)
    def write(x: Any, y: Any, held: Any, loose: Any, given: Any) -> None:
        store_tile(y, held, 0, given)
        if alignment and loose_column() < columns:
            value = cuda.local.array(1, float32)
            value[0] = loose
            results(value, 1, loose_column(), given)
            y[place()[1] + loose_column()] = narrow(value[0])
        number = uint32(1)
        while number < tiles:
            _keep_rolled()
            load_tile(x, held, number, True)
            store_tile(y, held, number, given)
            number = uint32(number + 1)

    return reduce, write


def variants_from(
    naive_kernel: Callable[[Named], Any],
    tuned_kernel: Callable[[Named, RowTile], Any],
    arguments: Callable[[Named], tuple[Tensor | Scalar, ...]],
) -> tuple[Callable[[Named, Named], Launch], ...]:
    """An operation's `naive`, `tuned` and `cluster`. The kernels get flat arrays."""

    def flat(p: Named, t: Named) -> tuple[Tensor | Scalar, ...]:
        return tuple(
            stored(each.view(0, each.size)) if isinstance(each, Tensor) and each.dtype == p.dtype else each
            for each in arguments(t)
        )

    def naive(p: Named, t: Named) -> Launch:
        return Launch(naive_kernel(p), (*flat(p, t), Scalar(p.columns, "int32")), t.x.shape[0], NAIVE_THREADS)

    def tiled(p: Named, t: Named, tile: RowTile) -> Launch:
        grid = t.x.shape[0] * tile.blocks
        return Launch(tuned_kernel(p, tile), flat(p, t), grid, tile.threads, cluster=tile.blocks)

    return naive, lambda p, t: tiled(p, t, block_tile(p, t.x)), lambda p, t: tiled(p, t, cluster_tile(p, t.x))
