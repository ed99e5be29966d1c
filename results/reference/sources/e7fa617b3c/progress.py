from functools import partial
from typing import Any

from numba import cuda
from numba.cuda.types import float32, int32, uint32

from xbackend.suite import Launch, Named

from ..probes._clock import WARP
from ..probes.progress import ACCUMULATORS, ROLES, THREADS, arguments
from . import dependent_add, dependent_fma
from ._clock import clock, keep_loop_rolled, next_trip
from ._intrinsics import unrolled


def _spender(link: Any, chains: int, operations: int) -> Any:
    def advance(step: int, x: Any, scale: float, shift: float) -> None:
        x[step % chains] = link(x[step % chains], scale, shift, step, operations)

    one_trip = unrolled(operations, advance)

    @cuda.jit(device=True)
    def spend(x: Any, scale: float, shift: float, budget: int) -> tuple[int, int]:
        trips = int32(0)
        start = clock()
        while True:
            keep_loop_rolled()
            one_trip(x, scale, shift)
            trips = next_trip(trips)
            cycles = clock() - start
            if cycles >= budget:
                return trips, cycles

    return spend


def _launch(fma: Any, add: Any, p: Named, t: Named) -> Launch:
    no_links = _spender(add, 1, 0)
    first, second, third, fourth = (
        _spender(fma if role.opcode == "FFMA" else add, role.chains, p.operations) for role in ROLES
    )

    @cuda.jit
    def progress(
        seeds: Any, results: Any, trips: Any, cycles: Any, scale: float, shift: float, budget: int
    ) -> None:
        # Unsigned indices, or Numba would check each for Python's negative wrap-around.
        thread = uint32(cuda.threadIdx.x)
        x = cuda.local.array(ACCUMULATORS, float32)
        negative = False
        for chain in range(ACCUMULATORS):
            x[chain] = seeds[uint32(chain * THREADS + thread)]
            negative |= x[chain] < float32(0)
        # Seeds are positive. The branch waits for their loads, and the warps start together.
        if cuda.syncthreads_or(int32(negative)):
            return

        empty = no_links(x, scale, shift, budget)
        warp = thread // WARP
        if warp == 0:
            linked = first(x, scale, shift, budget)
        elif warp == 1:
            linked = second(x, scale, shift, budget)
        elif warp == 2:
            linked = third(x, scale, shift, budget)
        else:
            linked = fourth(x, scale, shift, budget)

        for chain in range(ACCUMULATORS):
            results[uint32(chain * THREADS + thread)] = x[chain]
        trips[0, thread], cycles[0, thread] = empty
        trips[1, thread], cycles[1, thread] = linked

    return Launch(progress, arguments(p, t), block=THREADS)


expression = partial(_launch, dependent_fma.expression_link, dependent_add.expression_link)
controlled = partial(_launch, dependent_fma.controlled_link, dependent_add.controlled_link)
