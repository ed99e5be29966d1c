import math
from typing import Any

import numpy
from numba_cuda_mlir import cuda
from numba_cuda_mlir.cuda import experimental
from numba_cuda_mlir.cuda.experimental import consteval
from numba_cuda_mlir.types import float32, int32, int64, uint32, uint64

from xbackend.suite import Launch, Named, cdiv

from ..probes._row_tiles import NAIVE_THREADS, WARP, RowTile, block_tile, cluster_tile
from ._elements import converters, load_vector, words_of
from ._unrolling import with_consteval

# A finite start keeps a masked stretch from giving inf - inf.
NOTHING, LOWEST, LOG2_E = map(numpy.float32, (-math.inf, -3.4028234e38, math.log2(math.e)))
_NOTHING_WORD = {"float32": -0x800000, "bfloat16": -0x7F0080}


@cuda.jit(device=True)
def _block_reduce(value: Any, is_sum: Any) -> Any:
    values, thread, half = cuda.shared.array(NAIVE_THREADS, float32), cuda.threadIdx.x, NAIVE_THREADS // 2
    values[thread] = value
    cuda.syncthreads()
    while half > 0:
        if thread < half:
            own, other = values[thread], values[thread + half]
            values[thread] = own + other if is_sum else max(own, other)
        cuda.syncthreads()
        half //= 2
    value = values[0]
    cuda.syncthreads()
    return value


@cuda.jit
def softmax_naive(x: Any, y: Any) -> None:
    row, columns, top, powers = cuda.blockIdx.x, x.shape[1], NOTHING, float32(0)
    for i in range(cuda.threadIdx.x, columns, NAIVE_THREADS):
        top = max(top, float32(x[row, i]))
    top = _block_reduce(top, False)
    for i in range(cuda.threadIdx.x, columns, NAIVE_THREADS):
        powers += math.exp(float32(x[row, i]) - top)
    powers = _block_reduce(powers, True)
    for i in range(cuda.threadIdx.x, columns, NAIVE_THREADS):
        y[row, i] = math.exp(float32(x[row, i]) - top) / powers


def naive(p: Named, t: Named) -> Launch:
    return Launch(softmax_naive, (t.x, t.y), t.x.shape[0], NAIVE_THREADS)


@cuda.jit(device=True)
def _quick_exp(x: Any) -> Any:
    return experimental.inline_ptx("ex2.approx.ftz.f32 %0, %1;", "=f", x, "f", x * LOG2_E)


@cuda.jit(device=True)
def _joined(top: Any, powers: Any, other_top: Any, other_powers: Any) -> Any:
    """A total is the largest value so far, and the sum of exp(value - largest). One pass finds both."""
    new_top = cuda.libdevice.fmaxf(top, other_top)
    return new_top, powers * _quick_exp(top - new_top) + other_powers * _quick_exp(other_top - new_top)


@with_consteval
def _merge_lanes(top: Any, powers: Any) -> Any:
    new_top = top
    for step in consteval((1, 2, 4, 8, 16)):
        new_top = cuda.libdevice.fmaxf(new_top, cuda.shfl_xor_sync(0xFFFFFFFF, new_top, step))
    powers *= _quick_exp(top - new_top)
    for step in consteval((1, 2, 4, 8, 16)):
        powers += cuda.shfl_xor_sync(0xFFFFFFFF, powers, step)
    return new_top, powers


def _merger(tile: RowTile) -> Any:
    """Each warp gives its total to every block of the row, so one barrier is enough.

    Only PTX can name another block's shared memory, so a cluster's totals are declared there.
    """
    warps, blocks = tile.blocks * tile.threads // WARP, tile.blocks
    declare = f".shared .align 8 .b8 totals[{8 * warps}]; mov.u32 %0, totals;"
    send = "{ .reg .b32 at; mapa.shared::cluster.u32 at, %0, %1; st.shared::cluster.v2.f32 [at], {%2, %3}; }"

    @with_consteval
    def merge(top: Any, powers: Any, member: Any, totals: Any) -> Any:
        lane = uint32(member % WARP)
        top, powers = _merge_lanes(top, powers)
        if consteval(blocks > 1):
            start = experimental.inline_ptx(consteval(declare), "=r", lane)
            # A block's shared memory may be written only once that block has started.
            experimental.inline_ptx("barrier.cluster.wait;")
            if lane < blocks:
                own = int32(start + member // WARP * 8)
                experimental.inline_ptx(consteval(send), "r", own, "r", lane, "f", top, "f", powers)
            experimental.inline_ptx("barrier.cluster.arrive; barrier.cluster.wait;")
            top, powers = LOWEST, float32(0)
            for first in consteval(range(0, warps, WARP)):
                if first + lane < warps:
                    at = int32(start + 8 * (first + lane))
                    other = experimental.inline_ptx(
                        "ld.shared.v2.f32 {%0, %1}, [%2];", "=f", top, "=f", top, "r", at
                    )
                    top, powers = _joined(top, powers, other[0], other[1])
            top, powers = _merge_lanes(top, powers)
        elif consteval(warps > 1):
            if lane == 0:
                totals[0, uint32(member // WARP)], totals[1, uint32(member // WARP)] = top, powers
            cuda.syncthreads()
            top, powers = LOWEST, float32(0)
            if lane < warps:
                top, powers = totals[0, lane], totals[1, lane]
            top, powers = _merge_lanes(top, powers)
        return top, powers

    return merge


def _tiled(p: Named, t: Named, tile: RowTile) -> Launch:
    columns, width, vectors, blocks, threads = p.columns, tile.width, tile.vectors, tile.blocks, tile.threads
    alignment, team, blank = tile.alignment, blocks * threads, _NOTHING_WORD[p.dtype]
    warps = threads // WARP
    tiles, merge, (unpack, store) = (
        max(cdiv(columns // width, team * vectors), 1),
        _merger(tile),
        converters(p.dtype),
    )

    @with_consteval
    def load(words: Any, base: Any, first: Any, count: Any, held: Any) -> None:
        for v in consteval(range(vectors)):
            held[v, 0] = held[v, 1] = held[v, 2] = held[v, 3] = blank
            if first + v * team < count:
                held[v, 0], held[v, 1], held[v, 2], held[v, 3] = load_vector(words, base + first + v * team)

    @cuda.jit(launch_bounds=(threads, 1024 // threads))
    def softmax_tuned(x: Any, y: Any, x_words: Any, y_words: Any) -> None:
        if consteval(blocks > 1):
            experimental.inline_ptx("barrier.cluster.arrive.relaxed;")
        block = uint32(cuda.blockIdx.x)
        start = int64(block // uint32(blocks)) * columns
        member = int32(block % uint32(blocks) * threads + cuda.threadIdx.x)
        head = int32(min(-start & max(alignment - 1, 0), columns))
        count, base = (
            int32(uint32(columns - head) // uint32(width)),
            int64(uint64(start + head) // uint64(width)),
        )
        column, loose = member if member < head else int32(member + count * width), NOTHING
        if alignment and column < columns:
            loose = float32(x[uint64(start + column)])

        # The tiles are read from last to first, and written the other way, so that L2 may still hold them.
        held, floats = cuda.local.array((vectors, 4), int32), cuda.local.array(width, float32)
        top, powers, number = LOWEST, float32(0), int32(tiles)
        while number > 0:
            number = int32(number - 1)
            first = int32(number * team * vectors + member)
            if consteval(tiles > 1):
                experimental.inline_ptx('.pragma "nounroll";')
            load(x_words, base, first, count, held)
            for v in consteval(range(vectors)):
                unpack((held[v, 0], held[v, 1], held[v, 2], held[v, 3]), floats)
                new_top = top
                for k in consteval(range(width)):
                    new_top = cuda.libdevice.fmaxf(new_top, floats[k])
                top, powers = new_top, powers * _quick_exp(top - new_top)
                for k in consteval(range(width)):
                    powers += _quick_exp(floats[k] - top)
        if consteval(alignment):
            top, powers = _joined(top, powers, loose, float32(1))
        top, powers = merge(top, powers, member, cuda.shared.array((2, warps), float32))

        scale = cuda.libdevice.fast_fdividef(float32(1), powers)
        if alignment and column < columns:
            y[uint64(start + column)] = _quick_exp(loose - top) * scale
        while number < tiles:
            first = int32(number * team * vectors + member)
            if consteval(tiles > 1):
                experimental.inline_ptx('.pragma "nounroll";')
                if number > 0:
                    load(x_words, base, first, count, held)
            for v in consteval(range(vectors)):
                if first + v * team < count:
                    unpack((held[v, 0], held[v, 1], held[v, 2], held[v, 3]), floats)
                    for k in consteval(range(width)):
                        floats[k] = _quick_exp(floats[k] - top) * scale
                    store(y_words, base + first + v * team, floats)
            number = int32(number + 1)

    args = (t.x.view(0, t.x.size), t.y.view(0, t.y.size), words_of(t.x), words_of(t.y))
    return Launch(softmax_tuned, args, t.x.shape[0] * blocks, threads, cluster=blocks)


def tuned(p: Named, t: Named) -> Launch:
    return _tiled(p, t, block_tile(p, t.x))


def cluster(p: Named, t: Named) -> Launch:
    return _tiled(p, t, cluster_tile(p, t.x))
