from functools import partial
from typing import Any

import triton
import triton.language as tl

from xbackend.suite import Launch, Named

from ..probes._clock import WARP
from ..probes.lop3 import arguments
from ._clock import clock, keep_loop_rolled


@triton.jit
def _plain(x: tl.tensor, a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return (x & a) | (~x & b)


@triton.jit
def _asm(x: tl.tensor, a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return tl.inline_asm_elementwise(
        "lop3.b32 $0, $1, $2, $3, 0xCA;", "=r,r,r,r", [x, a, b], tl.int32, is_pure=True, pack=1
    )


@triton.jit(do_not_specialize=["trips"])
def logic(
    seeds: tl.tensor,
    all_a: tl.tensor,
    all_b: tl.tensor,
    results: tl.tensor,
    cycles: tl.tensor,
    trips: tl.tensor,
    LINK: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    lanes = tl.arange(0, 32)
    x = tl.load(seeds + lanes)
    a = ()  # type: Any
    b = ()  # type: Any
    some = x
    for step in tl.static_range(DEPTH):
        a += (tl.load(all_a + step * 32 + lanes),)
        b += (tl.load(all_b + step * 32 + lanes),)
        some |= a[step] | b[step]
    # Some bit is set. The branch waits for the loads, which the clock would otherwise time.
    if tl.max(some.to(tl.uint32)) == 0 or trips < 1:
        return

    start = clock()
    for _ in range(trips):
        keep_loop_rolled()
        for step in tl.static_range(DEPTH):
            x = LINK(x, a[step], b[step])
    elapsed = clock() - start
    tl.store(results + lanes, x)
    tl.store(cycles + lanes, elapsed)


def _launch(link: Any, p: Named, t: Named) -> Launch:
    return Launch(logic, arguments(p, t), block=WARP, constants={"LINK": link, "DEPTH": p.depth})


plain = partial(_launch, _plain)
asm = partial(_launch, _asm)
