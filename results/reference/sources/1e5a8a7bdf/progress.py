"""Triton has no per-warp control flow, so the warp's index comes from inline PTX.

Triton takes that scalar to be the same in the whole block. The code is right all the same while every
block has one element a thread, and no branch holds a barrier, a reduction or a store of a scalar.
"""

from functools import partial
from typing import Any

import triton
import triton.language as tl

from xbackend.suite import Launch, Named

from ..probes import progress as probe
from . import dependent_add, dependent_fma
from ._clock import clock, keep_loop_rolled

ACCUMULATORS = tl.constexpr(probe.ACCUMULATORS)
THREADS = tl.constexpr(probe.THREADS)


@triton.jit
def _spend(
    xs: tl.tuple,
    scale: tl.tensor,
    shift: tl.tensor,
    budget: tl.tensor,
    LINK: tl.constexpr,
    CHAINS: tl.constexpr,
    OPERATIONS: tl.constexpr,
) -> tl.tuple:
    trips, cycles = 0, tl.cast(0, tl.int64)
    start = clock()
    while cycles < budget:
        keep_loop_rolled()
        for first in tl.static_range(0, OPERATIONS, CHAINS):
            advanced = ()  # type: Any
            for chain in tl.static_range(ACCUMULATORS):
                if chain < CHAINS:
                    advanced += (LINK(xs[chain], scale, shift, first + chain, OPERATIONS),)
                else:
                    advanced += (xs[chain],)
            xs = advanced
        trips += 1
        cycles = clock() - start
    return xs, trips, cycles


@triton.jit(do_not_specialize=["budget"])
def progress(
    seeds: tl.tensor,
    results: tl.tensor,
    trips: tl.tensor,
    cycles: tl.tensor,
    scale: tl.tensor,
    shift: tl.tensor,
    budget: tl.tensor,
    FMA: tl.constexpr,
    ADD: tl.constexpr,
    OPERATIONS: tl.constexpr,
) -> None:
    threads = tl.arange(0, THREADS)
    xs = ()  # type: Any
    lowest = tl.zeros([THREADS], tl.float32)
    for chain in tl.static_range(ACCUMULATORS):
        xs += (tl.load(seeds + chain * THREADS + threads),)
        lowest = tl.minimum(lowest, xs[chain])
    # Seeds are positive. The branch waits for their loads, and the warps start together.
    if tl.min(lowest) < 0 or budget < 1:
        return

    xs, empty_trips, empty_cycles = _spend(xs, scale, shift, budget, ADD, 1, 0)
    warp = tl.inline_asm_elementwise("mov.u32 $0, %tid.x;", "=r", [], tl.int32, is_pure=True, pack=1) >> 5
    if warp == 0:
        xs, linked_trips, linked_cycles = _spend(xs, scale, shift, budget, FMA, ACCUMULATORS, OPERATIONS)
    elif warp == 1:
        xs, linked_trips, linked_cycles = _spend(xs, scale, shift, budget, ADD, ACCUMULATORS, OPERATIONS)
    elif warp == 2:
        xs, linked_trips, linked_cycles = _spend(xs, scale, shift, budget, FMA, 1, OPERATIONS)
    else:
        xs, linked_trips, linked_cycles = _spend(xs, scale, shift, budget, ADD, 1, OPERATIONS)

    for chain in tl.static_range(ACCUMULATORS):
        tl.store(results + chain * THREADS + threads, xs[chain])
    tl.store(trips + threads, empty_trips)
    tl.store(cycles + threads, empty_cycles)
    tl.store(trips + THREADS + threads, linked_trips)
    tl.store(cycles + THREADS + threads, linked_cycles)


def _launch(fma: Any, add: Any, p: Named, t: Named) -> Launch:
    constants = {"FMA": fma, "ADD": add, "OPERATIONS": p.operations}
    return Launch(progress, probe.arguments(p, t), block=probe.THREADS, constants=constants)


expression = partial(_launch, dependent_fma.expression_link, dependent_add.expression_link)
controlled = partial(_launch, dependent_fma.controlled_link, dependent_add.controlled_link)
