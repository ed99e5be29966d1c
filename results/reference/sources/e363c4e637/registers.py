import triton
import triton.language as tl

from xbackend.suite import Launch, Named, block_size

from ..probes import registers as probe
from ._clock import keep_loop_rolled

GROUP = tl.constexpr(probe.GROUP)
FIRST_WEIGHT = tl.constexpr(probe.FIRST_WEIGHT)


@triton.jit(do_not_specialize=["trips"])
def column_sums(
    x: tl.tensor,
    sums: tl.tensor,
    columns: tl.tensor,
    trips: tl.tensor,
    THREADS: tl.constexpr,
    LIVE: tl.constexpr,
) -> None:
    column = tl.program_id(0) * THREADS + tl.arange(0, THREADS)
    # A block's size is a power of two, so each accumulator is a block of its own, one element a thread.
    total = tl.zeros([THREADS], tl.float32)
    live = ()  # type: tl.tuple
    for _ in tl.static_range(LIVE):
        live += (total,)
    at = column
    for _trip in range(trips):
        keep_loop_rolled()
        advanced = ()  # type: tl.tuple
        for first in tl.static_range(0, LIVE, GROUP):
            value = tl.load(x + at)
            # No value is negative, but the next load must wait to know.
            at += columns + (value < 0)
            for k in tl.static_range(GROUP):
                advanced += (live[first + k] + value * (FIRST_WEIGHT + k),)
        live = advanced
    for k in tl.static_range(LIVE):
        total += live[k]
    tl.store(sums + column, total)


def plain(p: Named, t: Named) -> Launch:
    block = block_size(p, probe.THREADS)
    constants = {"THREADS": block, "LIVE": p.live}
    return Launch(column_sums, probe.arguments(p, t), p.columns // block, block, constants)
