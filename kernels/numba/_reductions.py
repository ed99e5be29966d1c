"""Reductions across a warp and a block. A row's *total* is a pair of floats: its top, and a sum."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy
from numba import cuda
from numba.cuda import libdevice
from numba.cuda.types import float32, uint32

from ..probes._row_tiles import NAIVE_THREADS, WARP, RowTile
from ._hopper import arrive_expecting, make_barrier, statement, wait_for
from ._intrinsics import inline_ptx, shared_vector_address

# A bare literal is a float64, and would take the whole expression with it.
ZERO, ONE, MINUS_INFINITY = numpy.float32(0), numpy.float32(1), numpy.float32("-inf")
# As a first maximum, it keeps a masked stretch from giving inf - inf.
_LOWEST = numpy.finfo(numpy.float32).min
_ALL_LANES = 0xFFFFFFFF

_publish_barrier = statement("fence.mbarrier_init.release.cluster;")
_announce_start, _await_starts = (
    statement("barrier.cluster.arrive.relaxed;"),
    statement("barrier.cluster.wait;"),
)
# Takes a slot, its barrier, the rank of the block to write them in, and the total.
_send = statement(
    "{ .reg .b32 to, barrier; .reg .b64 bits; mov.b64 bits, {$3, $4}; "
    "mapa.shared::cluster.u32 to, $0, $2; mapa.shared::cluster.u32 barrier, $1, $2; "
    "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b64 [to], bits, [barrier]; }",
    *(uint32, uint32, uint32, float32, float32),
)

# fast_expf spends three more instructions on results that are too small to be normal.
_power_of_two, _LOG2_E = (
    inline_ptx("ex2.approx.ftz.f32 $0, $1;", float32, float32),
    numpy.float32(1.4426950409),
)
quick_exp = cuda.jit(lambda x: _power_of_two(x * _LOG2_E), device=True)
_plus = cuda.jit(lambda a, b: a + b, device=True)
_larger = cuda.jit(lambda a, b: libdevice.fmaxf(a, b), device=True)


def _across_block(combine: Any) -> Any:
    """The naive kernels' reduction: a tree in shared memory."""

    @cuda.jit(device=True)
    def reduce(value: Any) -> Any:
        values = cuda.shared.array(NAIVE_THREADS, float32)
        thread, half = cuda.threadIdx.x, NAIVE_THREADS // 2
        values[thread] = value
        cuda.syncthreads()
        while half:
            if thread < half:
                values[thread] = combine(values[thread], values[thread + half])
            cuda.syncthreads()
            half //= 2
        value = values[0]
        cuda.syncthreads()
        return value

    return reduce


block_sum, block_max = _across_block(_plus), _across_block(_larger)


def _across_lanes(combine: Any) -> Any:
    @cuda.jit(device=True, forceinline=True)
    def reduce(value: Any, lanes: int) -> Any:
        for step in range(5):
            if 1 << step < lanes:
                value = combine(value, cuda.shfl_xor_sync(_ALL_LANES, value, 1 << step))
        return value

    return reduce


_warp_sum, _warp_max = _across_lanes(_plus), _across_lanes(_larger)


@dataclass(frozen=True)
class Reduction:
    """The sum of `term(value, top)` over a row. `nothing` is a value that adds nothing.

    `rescaled(sum, top, new_top)` is what a sum would have been with another top.
    """

    nothing: Any
    term: Any
    rescaled: Any


# One pass finds both the maximum and the sum.
EXPONENTIALS = Reduction(
    MINUS_INFINITY,
    cuda.jit(lambda value, top: quick_exp(value - top), device=True),
    cuda.jit(lambda powers, top, new_top: powers * quick_exp(top - new_top), device=True),
)
NO_TOTAL = (_LOWEST, ZERO)


def adder(reduction: Reduction, count: int) -> Callable[..., Any]:
    """A device function that adds `count` values to a total."""
    term, rescaled = reduction.term, reduction.rescaled

    @cuda.jit(device=True, forceinline=True)
    def add(total: Any, values: Any) -> None:
        top = total[0]
        for i in range(count):
            top = _larger(top, values[i])
        terms = rescaled(total[1], total[0], top)
        for i in range(count):
            terms += term(values[i], top)
        total[0], total[1] = top, terms

    return add


def merger(reduction: Reduction, tile: RowTile) -> tuple[Any, Any]:
    """The device functions `prepare(slots)`, and `merge(total, member, slots)` for the row's total.

    `slots` is a shared array with two floats for each warp, and then a barrier that counts their bytes.
    The cluster's own barrier would wait for a fence that reaches L2.
    """
    rescaled, blocks = reduction.rescaled, tile.blocks
    warps = blocks * tile.threads // WARP
    # Every lane must end with the total, so a few warps' totals repeat across the lanes.
    lanes, rounds = warps if WARP % warps == 0 else WARP, -(-warps // WARP)
    has_top = reduction is EXPONENTIALS

    @cuda.jit(device=True, forceinline=True)
    def merge_lanes(top: Any, terms: Any, lanes: int) -> Any:
        new_top = _warp_max(top, lanes) if has_top else ZERO
        return new_top, _warp_sum(rescaled(terms, top, new_top), lanes)

    @cuda.jit(device=True, forceinline=True)
    def prepare(slots: Any) -> None:
        if blocks > 1:
            if cuda.threadIdx.x == 0:
                barrier = shared_vector_address(slots, 0) + 8 * warps
                make_barrier(barrier, 1)
                arrive_expecting(barrier, 8 * warps)
                _publish_barrier()
            _announce_start()

    @cuda.jit(device=True, forceinline=True)
    def merge(total: Any, member: int, slots: Any) -> Any:
        top, terms = merge_lanes(total[0], total[1], WARP)
        if warps == 1:
            return top, terms
        # Each warp gives its total to every block of the row, so one barrier is enough.
        warp, lane = member // WARP, member % WARP
        if blocks > 1:
            first = shared_vector_address(slots, 0)
            # A block's barrier may be used only once that block has made it.
            _await_starts()
            if lane < blocks:
                _send(first + 8 * warp, first + 8 * warps, lane, top, terms)
            wait_for(first + 8 * warps, 0)
        else:
            if lane == 0:
                slots[warp, 0], slots[warp, 1] = top, terms
            cuda.syncthreads()
        top, terms = NO_TOTAL
        for turn in range(rounds):
            other = turn * WARP + lane % lanes
            if other < warps:
                new_top = _larger(top, slots[other, 0])
                terms = rescaled(terms, top, new_top) + rescaled(slots[other, 1], slots[other, 0], new_top)
                top = new_top
        return merge_lanes(top, terms, lanes)

    return prepare, merge
