from typing import Any

import triton
import triton.language as tl

from xbackend.suite import Launch, Named

from ..probes._chains import WARP, arguments


@triton.jit
def _clock() -> tl.tensor:
    return tl.inline_asm_elementwise("mov.u64 $0, %clock64;", "=l", [], tl.int64, is_pure=False, pack=1)


@triton.jit
def _keep_loop_rolled() -> None:
    # loop_unroll_factor=1 does not reach ptxas.
    tl.inline_asm_elementwise('.pragma "nounroll"; mov.u32 $0, 0;', "=r", [], tl.int32, is_pure=False, pack=1)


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
) -> None:
    # A block's size is a power of two, so each chain is a block of its own, one element a thread.
    lanes = tl.arange(0, 32)
    xs = ()  # type: Any
    for chain in tl.static_range(CHAINS):
        xs += (tl.load(seeds + chain * 32 + lanes),)
    # Seeds are positive. The branch waits for their loads, which the clock would otherwise time.
    total = tl.zeros([32], tl.float32)
    for chain in tl.static_range(CHAINS):
        total += xs[chain]
    if tl.sum(total) < 0:
        return

    start = _clock()
    for _ in range(trips):
        _keep_loop_rolled()
        for step in tl.static_range(DEPTH):
            xs = [LINK(x, scale, shift, step, DEPTH) for x in xs]
    stop = _clock()

    for chain in tl.static_range(CHAINS):
        tl.store(results + chain * 32 + lanes, xs[chain])
    tl.store(cycles, stop - start)


def launch(link: Any, p: Named, t: Named) -> Launch:
    return Launch(
        chains, arguments(p, t), block=WARP, constants={"LINK": link, "CHAINS": p.chains, "DEPTH": p.depth}
    )
