from functools import partial
from typing import Any

from numba import cuda
from numba.cuda.types import boolean, float32, uint32

from xbackend.suite import Launch, Named

from ..probes._chains import arguments, variants_from
from ..probes._clock import WARP
from ._clock import timed
from ._intrinsics import unrolled


def _launch(link: Any, p: Named, t: Named, guarded: bool = True) -> Launch:
    count, depth = p.chains, p.depth

    # Unsigned indices, or Numba would check each for Python's negative wrap-around.
    def load(chain: int, x: Any, seeds: Any, negative: Any) -> None:
        x[chain] = seeds[uint32(chain * WARP + cuda.threadIdx.x)]
        negative[0] |= x[chain] < float32(0)

    def advance(index: int, x: Any, scale: float, shift: float, trip: int) -> None:
        x[index % count] = link(x[index % count], scale, shift, index // count, depth)

    def store(chain: int, x: Any, results: Any) -> None:
        results[uint32(chain * WARP + cuda.threadIdx.x)] = x[chain]

    load_all, store_all = unrolled(count, load), unrolled(count, store)
    all_trips = timed(unrolled(count * depth, advance), guarded)

    @cuda.jit
    def chains(seeds: Any, results: Any, cycles: Any, scale: float, shift: float, trips: int) -> None:
        # Every index into it is a constant, so it lives in registers.
        x = cuda.local.array(count, float32)
        negative = cuda.local.array(1, boolean)
        negative[0] = False
        load_all(x, seeds, negative)
        # Seeds are positive. The branch waits for their loads, which the clock would otherwise time.
        if negative[0] or trips < 1:
            return

        elapsed = all_trips(trips, x, scale, shift)

        store_all(x, results)
        if cuda.threadIdx.x == 0:
            cycles[0] = elapsed

    return Launch(chains, arguments(p, t), block=WARP)


variants = partial(variants_from, _launch)
