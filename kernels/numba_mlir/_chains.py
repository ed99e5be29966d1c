from functools import partial
from typing import Any

from numba_cuda_mlir import cuda
from numba_cuda_mlir.cuda import experimental
from numba_cuda_mlir.cuda.experimental import consteval
from numba_cuda_mlir.types import float32, int32, uint32

from xbackend.suite import Launch, Named

from ..probes._chains import arguments, step_scale, step_shift, variants_from
from ..probes._clock import WARP
from ._clock import clock
from ._unrolling import with_consteval


def _launch(link: Any, p: Named, t: Named, guarded: bool = True) -> Launch:
    count, depth = p.chains, p.depth

    @with_consteval
    def one_trip(x: Any, scale: Any, shift: Any) -> None:
        for step in consteval(range(depth)):
            for chain in consteval(range(count)):
                own = float32(consteval(step_scale(step, depth))), float32(consteval(step_shift(step)))
                x[chain] = link(x[chain], scale, shift, own)

    @cuda.jit
    def chains(seeds: Any, results: Any, cycles: Any, scale: Any, shift: Any, trips: Any) -> None:
        # Every index into it is a constant, so it lives in registers.
        x = cuda.local.array(count, float32)
        negative = False
        # Unsigned indices need no check for Python's negative wrap-around.
        for chain in consteval(range(count)):
            x[chain] = seeds[uint32(chain * WARP + cuda.threadIdx.x)]
            negative |= x[chain] < float32(0)
        # Seeds are positive. The branch waits for their loads, which the clock would otherwise time.
        if negative or trips < 1:
            return

        start = clock()
        if consteval(guarded):
            trip = int32(0)
            while trip < trips:
                experimental.inline_ptx('.pragma "nounroll";')
                one_trip(x, scale, shift)
                # The pragma stops ptxas alone. NVVM leaves a loop rolled if it cannot count the trips.
                trip = experimental.inline_ptx("add.s32 %0, %1, 1;", "=r", trip, "r", trip)
        else:
            for _ in range(trips):
                one_trip(x, scale, shift)
        elapsed = clock() - start

        for chain in consteval(range(count)):
            results[uint32(chain * WARP + cuda.threadIdx.x)] = x[chain]
        if cuda.threadIdx.x == 0:
            cycles[0] = elapsed

    return Launch(chains, arguments(p, t), block=WARP)


variants = partial(variants_from, _launch)
