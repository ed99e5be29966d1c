from typing import Any

import cutlass
from cutlass import Int32, Int64, cute
from cutlass.memory import SmemAllocator

from xbackend.suite import Launch, Named, PerSM, Scalar, block_size, cdiv

from ..probes.histogram import BINS, aligned_parts
from ._memory import block_start, flat, vectors

LANES = 32
_THREADS = 1024
_VECTORS = 2
_TILE_WORDS = _THREADS * _VECTORS * 4
_BLOCKS_PER_SM = 2


def _add(counter: cute.Pointer, amount: Any) -> None:
    cute.arch.atomic_add(counter, amount, sem="relaxed", scope="gpu")


def _byte(pointer: cute.Pointer) -> Int32:
    """A pointer forgets that its elements are unsigned."""
    return Int32(flat(pointer)[0]) & 0xFF


def _zeroed_counters(count: int, threads: int) -> cute.Pointer:
    """32-bit private counts suffice: no block sees 2^31 bytes."""
    counters = SmemAllocator().allocate_array(Int32, count)
    for first in range(0, count, threads):
        flat(counters)[first + cute.arch.thread_idx()[0]] = Int32(0)
    cute.arch.sync_threads()
    return counters


@cute.kernel
def histogram_naive(x: cute.Pointer, n: Int64, counts: cute.Pointer) -> None:
    i = block_start(cute.arch.block_dim()[0]) + cute.arch.thread_idx()[0]
    if i < n:
        _add(counts + _byte(x + i), Int64(1))


@cute.jit
def _count_bytes(x: cute.Pointer, n: Int64, bins: cute.Pointer, threads: cutlass.Constexpr) -> None:
    # Counting whole tiles keeps the loop in 32 bits at any size.
    thread, block, tiles = cute.arch.thread_idx()[0], cute.arch.block_idx()[0], Int32(n // threads)
    for tile in range(block, tiles, cute.arch.grid_dim()[0]):
        _add(bins + _byte(x + Int64(tile) * threads + thread), Int32(1))
    last = Int64(tiles) * threads + thread
    if block == 0 and last < n:
        _add(bins + _byte(x + last), Int32(1))
    cute.arch.sync_threads()


@cute.kernel
def histogram_privatized(x: cute.Pointer, n: Int64, counts: cute.Pointer) -> None:
    thread, bins = cute.arch.thread_idx()[0], _zeroed_counters(BINS, BINS)
    _count_bytes(x, n, bins, BINS)
    _add(counts + thread, Int64(flat(bins)[thread]))


@cute.kernel
def histogram_per_warp(x: cute.Pointer, n: Int64, counts: cute.Pointer) -> None:
    thread, bins = cute.arch.thread_idx()[0], _zeroed_counters(_THREADS // LANES * BINS, _THREADS)
    _count_bytes(x, n, bins + thread // LANES * BINS, _THREADS)
    if thread < BINS:
        copies = cute.make_tensor(bins + thread, cute.make_layout(_THREADS // LANES, stride=BINS))
        _add(counts + thread, Int64(copies.load().reduce(cute.ReductionOp.ADD, 0, 0)))


def _count(column: cute.Pointer, value: Any) -> None:
    """Lane k counts in column k, which is bank k, so the time does not depend on the data."""
    _add(column + Int32(value) * LANES, Int32(1))


def _count_word(column: cute.Pointer, word: Int32) -> None:
    for byte in range(4):
        _count(column, cute.arch.prmt(word, Int32(0), 0x4440 + byte))


@cute.kernel
def histogram_tuned(
    words: cute.Pointer,
    word_count: Int64,
    head: cute.Pointer,
    head_size: Int32,
    tail: cute.Pointer,
    tail_size: Int32,
    counts: cute.Pointer,
) -> None:
    thread, block, blocks = cute.arch.thread_idx()[0], cute.arch.block_idx()[0], cute.arch.grid_dim()[0]
    bins, lane = _zeroed_counters(BINS * LANES, _THREADS), cute.arch.lane_idx()

    tiles, loaded = Int32(word_count // _TILE_WORDS), cute.make_rmem_tensor((4, _VECTORS), Int32)
    for tile in cutlass.range(block, tiles, blocks, unroll=1):
        cute.autovec_copy(vectors(words + Int64(tile) * _TILE_WORDS, _VECTORS, _THREADS), loaded)
        for k in cutlass.range_constexpr(4 * _VECTORS):
            _count_word(bins + lane, loaded[k])
    if block == blocks - 1:
        for i in cutlass.range(thread, Int32(word_count % _TILE_WORDS), _THREADS, unroll=1):
            _count_word(bins + lane, flat(words + Int64(tiles) * _TILE_WORDS)[i])
        if thread < head_size:
            _count(bins + lane, _byte(head + thread))
        if thread < tail_size:
            _count(bins + lane, _byte(tail + thread))
    cute.arch.sync_threads()

    if thread < BINS:
        total = Int32(0)
        # Each thread starts at its own column, which keeps a warp's reads in different banks.
        for k in cutlass.range_constexpr(LANES):
            total += flat(bins)[thread * LANES + (lane ^ k)]
        _add(counts + thread, Int64(total))


def _over_bytes(kernel: Any, p: Named, t: Named, grid: int | PerSM, threads: int) -> Launch:
    return Launch(kernel, (t.x, Scalar(p.n, "int64"), t.counts), grid, threads, zeroed=(t.counts,))


def naive(p: Named, t: Named) -> Launch:
    threads = block_size(p, 256)
    return _over_bytes(histogram_naive, p, t, cdiv(p.n, threads), threads)


def privatized(p: Named, t: Named) -> Launch:
    return _over_bytes(histogram_privatized, p, t, PerSM(8, cdiv(p.n, BINS)), BINS)


def per_warp(p: Named, t: Named) -> Launch:
    return _over_bytes(histogram_per_warp, p, t, PerSM(_BLOCKS_PER_SM, cdiv(p.n, _THREADS)), _THREADS)


def tuned(p: Named, t: Named) -> Launch:
    words, head, tail = aligned_parts(t.x)
    sized = (
        words,
        Scalar(words.size, "int64"),
        head,
        Scalar(head.size, "int32"),
        tail,
        Scalar(tail.size, "int32"),
    )
    grid, settings = (
        PerSM(_BLOCKS_PER_SM, cdiv(words.size, _TILE_WORDS)),
        {"min_blocks_per_mp": _BLOCKS_PER_SM},
    )
    return Launch(histogram_tuned, (*sized, t.counts), grid, _THREADS, settings, zeroed=(t.counts,))
