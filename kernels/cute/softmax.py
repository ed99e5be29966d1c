import math
import operator
from typing import Any

import cutlass
from cutlass import Constexpr, Float32, Int32, Int64, cute
from cutlass.cute import nvgpu
from cutlass.memory import SmemAllocator

from xbackend.suite import Launch, Named, Scalar, cdiv

from ..probes._row_tiles import NAIVE_THREADS, WARP, RowTile, block_tile, cluster_tile
from ._memory import VECTOR_BYTES, block_start, flat

# A finite start keeps a masked stretch from giving inf - inf.
_LOWEST = -3.4028234e38


@cute.jit
def _block_reduce(value: Float32, combine: Constexpr) -> Float32:
    warps, lane = NAIVE_THREADS // WARP, cute.arch.lane_idx()
    totals = SmemAllocator().allocate_tensor(Float32, warps)
    value = cute.arch.warp_reduction(value, combine)
    if lane == 0:
        totals[cute.arch.thread_idx()[0] // WARP] = value
    cute.arch.sync_threads()
    return cute.arch.warp_reduction(totals[lane % warps], combine, threads_in_group=warps)


@cute.kernel
def softmax_naive(x: cute.Pointer, y: cute.Pointer, columns: Int32) -> None:
    row, results = flat(x + block_start(columns)), flat(y + block_start(columns))
    thread, top, powers = cute.arch.thread_idx()[0], Float32(-math.inf), Float32(0)
    for i in range(thread, columns, NAIVE_THREADS):
        top = cute.arch.fmax(top, Float32(row[i]))
    top = _block_reduce(top, cute.arch.fmax)
    for i in range(thread, columns, NAIVE_THREADS):
        powers += cute.math.exp(Float32(row[i]) - top)
    powers = _block_reduce(powers, operator.add)
    for i in range(thread, columns, NAIVE_THREADS):
        results[i] = y.dtype(cute.math.exp(Float32(row[i]) - top) / powers)


def _quick_exp(x: Any) -> Any:
    return cute.math.exp2(x * math.log2(math.e), fastmath=True)


def _add(top: Float32, powers: Float32, held: cute.Tensor) -> tuple[Float32, Float32]:
    """The largest value so far, and the sum of exp(value - largest). One pass finds both."""
    for v in range(cute.size(held, mode=[1])):
        values = held[None, v].load().to(Float32)
        new_top = values.reduce(cute.ReductionOp.MAX, top, 0)
        scaled = powers * _quick_exp(top - new_top)
        top, powers = new_top, _quick_exp(values - new_top).reduce(cute.ReductionOp.ADD, scaled, 0)
    return top, powers


def _merge_lanes(top: Float32, powers: Float32) -> tuple[Float32, Float32]:
    new_top = cute.arch.warp_reduction_max(top)
    return new_top, cute.arch.warp_reduction_sum(powers * _quick_exp(top - new_top))


@cute.jit
def _merge(top: Float32, powers: Float32, member: Int32, tile: Constexpr) -> tuple[Float32, Float32]:
    """Each warp gives its total to every block of the row, so one barrier is enough."""
    warps, lane = tile.blocks * tile.threads // WARP, cute.arch.lane_idx()
    top, powers = _merge_lanes(top, powers)
    if cutlass.const_expr(warps > 1):
        totals = SmemAllocator().allocate_array(Float32, 2 * warps)
        own = totals + member // WARP
        if cutlass.const_expr(tile.blocks > 1):
            # A block's shared memory may be written only once that block has started.
            cute.arch.cluster_wait()
            if lane < tile.blocks:
                cute.arch.map_dsmem_ptr(own, lane).store(top)
                cute.arch.map_dsmem_ptr(own + warps, lane).store(powers)
            cute.arch.cluster_arrive()
            cute.arch.cluster_wait()
        else:
            if lane == 0:
                flat(own)[0], flat(own)[warps] = top, powers
            cute.arch.sync_threads()
        top, powers = Float32(_LOWEST), Float32(0)
        for first in cutlass.range_constexpr(0, warps, WARP):
            if first + lane < warps:
                other = flat(totals)[first + lane]
                new_top = cute.arch.fmax(top, other)
                theirs = flat(totals)[warps + first + lane] * _quick_exp(other - new_top)
                top, powers = new_top, powers * _quick_exp(top - new_top) + theirs
        top, powers = _merge_lanes(top, powers)
    return top, powers


def _vector(pointer: cute.Pointer, index: Int32, tile: RowTile) -> cute.Tensor:
    return cute.make_tensor((pointer + index * tile.width).align(VECTOR_BYTES), tile.width)


@cute.jit
def _load(
    x: cute.Pointer, first: Int32, count: Int32, held: cute.Tensor, tile: Constexpr, mode: Constexpr
) -> None:
    atom = cute.make_copy_atom(
        nvgpu.CopyG2ROp(), x.dtype, num_bits_per_copy=8 * VECTOR_BYTES, load_cache_mode=mode
    )
    held.fill(-math.inf)
    for v in cutlass.range_constexpr(tile.vectors):
        index = first + v * tile.blocks * tile.threads
        if index < count:
            cute.copy(atom, _vector(x, index, tile), held[None, v])


@cute.jit
def _store(
    y: cute.Pointer,
    first: Int32,
    count: Int32,
    held: cute.Tensor,
    tile: Constexpr,
    top: Float32,
    scale: Float32,
) -> None:
    streaming = nvgpu.StoreCacheMode.STREAMING
    atom = cute.make_copy_atom(
        nvgpu.CopyR2GOp(), y.dtype, num_bits_per_copy=8 * VECTOR_BYTES, store_cache_mode=streaming
    )
    for v in cutlass.range_constexpr(tile.vectors):
        index, results = first + v * tile.blocks * tile.threads, cute.make_rmem_tensor(tile.width, y.dtype)
        if index < count:
            results.store((_quick_exp(held[None, v].load().to(Float32) - top) * scale).to(y.dtype))
            cute.copy(atom, results, _vector(y, index, tile))


@cute.kernel
def softmax_tuned(x: cute.Pointer, y: cute.Pointer, tile: Constexpr) -> None:
    """The tiles are read from last to first, and written the other way, so that L2 may still hold them."""
    columns, step, block = (
        tile.x.shape[1],
        tile.blocks * tile.threads * tile.vectors,
        cute.arch.block_idx()[0],
    )
    tiles, last_use = max(cdiv(columns // tile.width, step), 1), nvgpu.LoadCacheMode.STREAMING
    if cutlass.const_expr(tile.blocks > 1):
        cute.arch.cluster_arrive_relaxed()
    start, member = (
        Int64(block // tile.blocks) * columns,
        block % tile.blocks * tile.threads + cute.arch.thread_idx()[0],
    )
    head = min(Int32(-start) & max(tile.alignment - 1, 0), columns)
    count = (columns - head) // tile.width
    x, y = x + start, y + start

    top, powers, loose = Float32(_LOWEST), Float32(0), Float32(-math.inf)
    column = member if member < head else member + count * tile.width
    if cutlass.const_expr(tile.alignment) and column < columns:
        loose = Float32(flat(x)[column])
    held = cute.make_rmem_tensor((tile.width, tile.vectors), x.dtype)
    for back in cutlass.range(1, tiles, unroll=1):
        _load(x + head, (tiles - back) * step + member, count, held, tile, nvgpu.LoadCacheMode.ALWAYS)
        top, powers = _add(top, powers, held)
    _load(x + head, member, count, held, tile, last_use)
    top, powers = _add(top, powers, held)
    if cutlass.const_expr(tile.alignment):
        new_top = cute.arch.fmax(top, loose)
        top, powers = new_top, powers * _quick_exp(top - new_top) + _quick_exp(loose - new_top)
    top, powers = _merge(top, powers, member, tile)

    scale = cute.arch.rcp_approx(powers)
    _store(y + head, member, count, held, tile, top, scale)
    if cutlass.const_expr(tile.alignment) and column < columns:
        flat(y)[column] = y.dtype(_quick_exp(loose - top) * scale)
    for number in cutlass.range(1, tiles, unroll=1):
        _load(x + head, number * step + member, count, held, tile, last_use)
        _store(y + head, number * step + member, count, held, tile, top, scale)


def naive(p: Named, t: Named) -> Launch:
    return Launch(softmax_naive, (t.x, t.y, Scalar(p.columns, "int32")), t.x.shape[0], NAIVE_THREADS)


def _tiled(t: Named, tile: RowTile) -> Launch:
    constants = {"tile": tile, "min_blocks_per_mp": 1024 // tile.threads}
    return Launch(
        softmax_tuned, (t.x, t.y), t.x.shape[0] * tile.blocks, tile.threads, constants, cluster=tile.blocks
    )


def tuned(p: Named, t: Named) -> Launch:
    return _tiled(t, block_tile(p, t.x))


def cluster(p: Named, t: Named) -> Launch:
    return _tiled(t, cluster_tile(p, t.x))
