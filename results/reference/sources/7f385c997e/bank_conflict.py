from typing import Any

from numba import cuda
from numba.cuda.types import int32, uint32, uint64

from xbackend.suite import Launch, Named

from ..probes._clock import WARP
from ..probes.bank_conflict import LOADS, STARTS, THREADS, WORDS, arguments
from ._clock import timed
from ._intrinsics import unrolled


def strided(p: Named, t: Named) -> Launch:
    stride, step = p.stride, p.step

    # Unsigned indices, or Numba would check each for Python's negative wrap-around.
    def read(k: int, total: Any, tile: Any, row: int, trip: int) -> None:
        total[0] += tile[uint64(row + uint32(trip) % STARTS + k * step)]

    all_trips = timed(unrolled(LOADS, read))

    @cuda.jit(launch_bounds=THREADS)
    def read_banks(words: Any, sums: Any, cycles: Any, trips: int) -> None:
        tile = cuda.shared.array(WORDS, int32)
        thread = uint32(cuda.threadIdx.x)
        for part in range(WORDS // THREADS):
            i = uint32(part * THREADS + thread)
            tile[i] = words[i]
        cuda.syncthreads()

        total = cuda.local.array(1, int32)
        total[0] = 0
        cycles[thread] = all_trips(trips, total, tile, thread % WARP * stride)
        sums[thread] = total[0]

    return Launch(read_banks, arguments(p, t), block=THREADS)
