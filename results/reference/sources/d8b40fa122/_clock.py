"""Loops that time themselves."""

from typing import Any

from numba import cuda
from numba.cuda.types import int32, int64, void

from ._intrinsics import inline_ptx

clock = inline_ptx("mov.u64 $0, %clock64;", int64, volatile=True)
keep_loop_rolled = inline_ptx('.pragma "nounroll";', void, volatile=True)
# The pragma stops ptxas alone. NVVM leaves a loop rolled if it cannot count the trips.
next_trip = inline_ptx("add.s32 $0, $1, 1;", int32, int32)


def timed(body: Any, guarded: bool = True) -> Any:
    """A device function that gives the cycles for `trips` calls of `body(*arguments, trip)`."""

    def rolled(trips: int, *arguments: Any) -> int:
        start = clock()
        # range() would count in 64 bits.
        trip = int32(0)
        while trip < trips:
            keep_loop_rolled()
            body(*arguments, trip)
            trip = next_trip(trip)
        return clock() - start

    def plain(trips: int, *arguments: Any) -> int:
        start = clock()
        for trip in range(trips):
            body(*arguments, trip)
        return clock() - start

    return cuda.jit(rolled if guarded else plain, device=True)
