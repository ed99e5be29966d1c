"""Numba has no pointers, and an index would put arithmetic between the loads. So they are inline PTX."""

from typing import Any

from numba import cuda
from numba.cuda.types import int32, int64, uint32, void

from xbackend.suite import Launch, Named

from ..probes._clock import WARP
from ..probes.latency import LOADS, RINGS, SHARED, SHARED_WORDS, arguments
from ._clock import keep_loop_rolled, next_trip, timed
from ._intrinsics import inline_ptx, unrolled

_declare_nodes = inline_ptx(
    f".shared .align 4 .b32 nodes[{SHARED_WORDS}]; mov.u32 $0, nodes;", int32, volatile=True
)
_write_node = inline_ptx("st.shared.u32 [$0], $1;", void, int32, int32, volatile=True)


def _timed_chase(follow: Any) -> Any:
    def advance(load: int, at: Any, trip: int) -> None:
        at[0] = follow(at[0])

    return timed(unrolled(LOADS, advance))


def _global_kernel(cache: str) -> Any:
    follow = inline_ptx(f"ld.global.{cache}.u64 $0, [$1];", int64, int64, volatile=True)
    all_trips = _timed_chase(follow)

    @cuda.jit
    def chase_global(starts: Any, ends: Any, cycles: Any, lap: int, trips: int) -> None:
        lane = uint32(cuda.threadIdx.x)
        at = cuda.local.array(1, int64)
        at[0] = starts[lane]
        node = int32(0)
        while node < lap:
            keep_loop_rolled()
            at[0] = follow(at[0])
            node = next_trip(node)
        # No pointer is null. The branch waits for the last load, which the clock would otherwise time.
        if at[0] == 0 or trips < 1:
            return

        cycles[lane] = all_trips(trips, at)
        ends[lane] = at[0]

    return chase_global


def _shared_kernel() -> Any:
    all_trips = _timed_chase(inline_ptx("ld.shared.u32 $0, [$1];", int32, int32, volatile=True))

    @cuda.jit
    def chase_shared(ring: Any, ends: Any, cycles: Any, trips: int) -> None:
        first = _declare_nodes()
        lane = uint32(cuda.threadIdx.x)
        for part in range(SHARED_WORDS // WARP):
            i = uint32(part * WARP + lane)
            _write_node(first + 4 * i, first + ring[i])
        cuda.syncthreads()

        at = cuda.local.array(1, int32)
        at[0] = first
        cycles[lane] = all_trips(trips, at)
        ends[lane] = at[0] - first

    return chase_shared


def chase(p: Named, t: Named) -> Launch:
    kernel = _shared_kernel() if p.level == SHARED else _global_kernel(RINGS[p.level].cache)
    return Launch(kernel, arguments(p, t), block=WARP)
