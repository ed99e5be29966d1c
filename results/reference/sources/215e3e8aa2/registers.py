from typing import Any

from numba import cuda
from numba.cuda.types import float32, int32, uint32

from xbackend.suite import Launch, Named, block_size

from ..probes.registers import FIRST_WEIGHT, GROUP, THREADS, arguments
from ._clock import keep_loop_rolled, next_trip
from ._intrinsics import unrolled


def _clear(k: int, live: Any) -> None:
    live[k] = 0


def _advance(group: int, live: Any, at: Any, x: Any, columns: int) -> None:
    value = x[at[0]]
    # No value is negative, but the next load must wait to know.
    at[0] += columns + (value < float32(0))
    for k in range(GROUP):
        live[group * GROUP + k] += value * float32(FIRST_WEIGHT + k)


def _add(k: int, live: Any, total: Any) -> None:
    total[0] += live[k]


def plain(p: Named, t: Named) -> Launch:
    block, count = block_size(p, THREADS), p.live
    clear_all, add_all = unrolled(count, _clear), unrolled(count, _add)
    one_trip = unrolled(count // GROUP, _advance)

    @cuda.jit(launch_bounds=block)
    def column_sums(x: Any, sums: Any, columns: int, trips: int) -> None:
        # Unsigned indices, or Numba would check each for Python's negative wrap-around.
        column = uint32(cuda.blockIdx.x * block + cuda.threadIdx.x)
        # Every index into these is a constant, so they live in registers as far as those go.
        live = cuda.local.array(count, float32)
        at, total = cuda.local.array(1, uint32), cuda.local.array(1, float32)
        clear_all(live)
        at[0], total[0] = column, 0
        # range() would count in 64 bits.
        trip = int32(0)
        while trip < trips:
            keep_loop_rolled()
            one_trip(live, at, x, columns)
            trip = next_trip(trip)
        add_all(live, total)
        sums[column] = total[0]

    return Launch(column_sums, arguments(p, t), p.columns // block, block)
