from functools import partial
from typing import Any

import cutlass
from cutlass import Constexpr, Float32, Int32, cute

from xbackend.suite import Launch, Named

from ..probes._chains import arguments, variants_from
from ..probes._clock import WARP


@cute.kernel
def chains(
    seeds: cute.Pointer,
    results: cute.Pointer,
    cycles: cute.Pointer,
    scale: Float32,
    shift: Float32,
    trips: Int32,
    link: Constexpr,
    count: Constexpr,
    depth: Constexpr,
    guarded: Constexpr,
) -> None:
    lane = cute.arch.thread_idx()[0]
    own = cute.make_layout(count, stride=WARP)
    x = cute.make_rmem_tensor(count, Float32)
    x.store(cute.make_tensor(seeds + lane, own).load())
    # Seeds are positive. The branch waits for their loads, which the clock would otherwise time.
    if x.load().reduce(cute.ReductionOp.MIN, 1.0, 0) >= 0 and trips >= 1:
        start = cute.arch.clock64()
        for _ in cutlass.range(trips, unroll=1 if guarded else -1):
            for step in cutlass.range_constexpr(depth):
                for chain in cutlass.range_constexpr(count):
                    x[chain] = link(x[chain], scale, shift, step, depth)
        elapsed = cute.arch.clock64() - start

        cute.make_tensor(results + lane, own).store(x.load())
        if lane == 0:
            cute.make_tensor(cycles, 1)[0] = elapsed


def _launch(link: Any, p: Named, t: Named, guarded: bool = True) -> Launch:
    constants = {"link": link, "count": p.chains, "depth": p.depth, "guarded": guarded}
    return Launch(chains, arguments(p, t), block=WARP, constants=constants)


variants = partial(variants_from, _launch)
