from typing import Any

from numba import cuda
from numba.cuda.types import boolean, float32, int32, int64, uint32, void

from xbackend.suite import Launch, Named

from ..probes._chains import WARP, arguments
from ._intrinsics import inline_ptx, unrolled

_clock = inline_ptx("mov.u64 $0, %clock64;", int64, volatile=True)
_keep_loop_rolled = inline_ptx('.pragma "nounroll";', void, volatile=True)


def launch(link: Any, p: Named, t: Named) -> Launch:
    count, depth = p.chains, p.depth

    # Unsigned indices, or Numba would check each for Python's negative wrap-around.
    def load(chain: int, x: Any, seeds: Any, negative: Any) -> None:
        x[chain] = seeds[uint32(chain * WARP + cuda.threadIdx.x)]
        negative[0] |= x[chain] < float32(0)

    def advance(index: int, x: Any, scale: float, shift: float) -> None:
        x[index % count] = link(x[index % count], scale, shift, index // count, depth)

    def store(chain: int, x: Any, results: Any) -> None:
        results[uint32(chain * WARP + cuda.threadIdx.x)] = x[chain]

    load_all, one_trip, store_all = (
        unrolled(count, load),
        unrolled(count * depth, advance),
        unrolled(count, store),
    )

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

        start = _clock()
        # range() would count in 64 bits.
        trip = int32(0)
        while trip < trips:
            _keep_loop_rolled()
            one_trip(x, scale, shift)
            trip = int32(trip + 1)
        stop = _clock()

        store_all(x, results)
        if cuda.threadIdx.x == 0:
            cycles[0] = stop - start

    return Launch(chains, arguments(p, t), block=WARP)
