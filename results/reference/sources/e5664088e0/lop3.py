from functools import partial
from typing import Any

from numba import cuda
from numba.cuda.types import int32, uint32

from xbackend.suite import Launch, Named

from ..probes._clock import WARP
from ..probes.lop3 import arguments
from ._clock import timed
from ._intrinsics import inline_ptx, unrolled

_asm = inline_ptx("lop3.b32 $0, $1, $2, $3, 0xCA;", int32, int32, int32, int32, volatile=True)


@cuda.jit(device=True)
def _plain(x: int, a: int, b: int) -> int:
    return int32((x & a) | (~x & b))


def _launch(link: Any, p: Named, t: Named) -> Launch:
    depth = p.depth

    def load(step: int, a: Any, b: Any, all_a: Any, all_b: Any, some: Any) -> None:
        # An unsigned index, or Numba would check it for Python's negative wrap-around.
        i = uint32(step * WARP + cuda.threadIdx.x)
        a[step], b[step] = all_a[i], all_b[i]
        some[0] |= a[step] | b[step]

    def advance(step: int, x: Any, a: Any, b: Any, trip: int) -> None:
        x[0] = link(x[0], a[step], b[step])

    load_all, all_trips = unrolled(depth, load), timed(unrolled(depth, advance))

    @cuda.jit
    def logic(seeds: Any, all_a: Any, all_b: Any, results: Any, cycles: Any, trips: int) -> None:
        lane = uint32(cuda.threadIdx.x)
        # Every index into these is a constant, so they live in registers.
        a, b = cuda.local.array(depth, int32), cuda.local.array(depth, int32)
        x, some = cuda.local.array(1, int32), cuda.local.array(1, int32)
        x[0] = some[0] = seeds[lane]
        load_all(a, b, all_a, all_b, some)
        # Some bit is set. The branch waits for the loads, which the clock would otherwise time.
        if some[0] == 0 or trips < 1:
            return

        cycles[lane] = all_trips(trips, x, a, b)
        results[lane] = x[0]

    return Launch(logic, arguments(p, t), block=WARP)


plain = partial(_launch, _plain)
asm = partial(_launch, _asm)
