from functools import partial
from typing import Any

import triton
import triton.language as tl

from xbackend.suite import Launch, Named

from ..probes._chains import arguments, variants_from
from ..probes._clock import WARP
from ._clock import clock, keep_loop_rolled


@triton.jit(do_not_specialize=["trips"])
def chains(
    seeds: tl.tensor,
    results: tl.tensor,
    cycles: tl.tensor,
    scale: tl.tensor,
    shift: tl.tensor,
    trips: tl.tensor,
    LINK: tl.constexpr,
    CHAINS: tl.constexpr,
    DEPTH: tl.constexpr,
    GUARDED: tl.constexpr,
) -> None:
    # A block's size is a power of two, so each chain is a block of its own, one element a thread.
    lanes = tl.arange(0, 32)
    xs = ()  # type: Any
    for chain in tl.static_range(CHAINS):
        xs += (tl.load(seeds + chain * 32 + lanes),)
    # Seeds are positive. The branch waits for their loads, which the clock would otherwise time.
    lowest = xs[0]
    for chain in tl.static_range(1, CHAINS):
        lowest = tl.minimum(lowest, xs[chain])
    if tl.min(lowest) < 0 or trips < 1:
        return

    start = clock()
    for _ in range(trips):
        if GUARDED:
            keep_loop_rolled()
        for step in tl.static_range(DEPTH):
            xs = [LINK(x, scale, shift, step, DEPTH) for x in xs]
    stop = clock()

    for chain in tl.static_range(CHAINS):
        tl.store(results + chain * 32 + lanes, xs[chain])
    tl.store(cycles, stop - start)


def _launch(link: Any, p: Named, t: Named, guarded: bool = True) -> Launch:
    constants = {"LINK": link, "CHAINS": p.chains, "DEPTH": p.depth, "GUARDED": guarded}
    return Launch(chains, arguments(p, t), block=WARP, constants=constants)


variants = partial(variants_from, _launch)
