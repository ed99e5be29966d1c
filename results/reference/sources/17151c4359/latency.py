import triton
import triton.language as tl

from xbackend.suite import Launch, Named

from ..probes import latency as probe
from ..probes._clock import WARP
from ._clock import clock, keep_loop_rolled
from ._shared_words import declare_words, read_word, write_word

LOADS = tl.constexpr(probe.LOADS)
SHARED_WORDS = tl.constexpr(probe.SHARED_WORDS)


@triton.jit
def _follow(at: tl.tensor, CACHE: tl.constexpr) -> tl.tensor:
    # tl.load clears its result first. In a loop of one load that is the address's register too, and
    # Triton 3.6 then reads from null.
    asm: tl.constexpr = f"ld.global.{CACHE}.u64 $0, [$1];"
    return tl.inline_asm_elementwise(asm, "=l,l", [at], tl.int64, is_pure=False, pack=1)


@triton.jit(do_not_specialize=["lap", "trips"])
def chase_global(
    starts: tl.tensor,
    ends: tl.tensor,
    cycles: tl.tensor,
    lap: tl.tensor,
    trips: tl.tensor,
    CACHE: tl.constexpr,
) -> None:
    lanes = tl.arange(0, 32)
    at = tl.load(starts + lanes)
    for _ in range(lap):
        keep_loop_rolled()
        at = _follow(at, CACHE)
    # No pointer is null. The branch waits for the last load, which the clock would otherwise time.
    if tl.min(at) == 0 or trips < 1:
        return

    start = clock()
    for _ in range(trips):
        keep_loop_rolled()
        for _load in tl.static_range(LOADS):
            at = _follow(at, CACHE)
    elapsed = clock() - start
    tl.store(ends + lanes, at)
    tl.store(cycles + lanes, elapsed)


@triton.jit(do_not_specialize=["trips"])
def chase_shared(ring: tl.tensor, ends: tl.tensor, cycles: tl.tensor, trips: tl.tensor) -> None:
    first = declare_words(SHARED_WORDS)
    lanes = tl.arange(0, 32)
    for i in tl.static_range(0, SHARED_WORDS, 32):
        write_word(first + 4 * (i + lanes), first + tl.load(ring + i + lanes))
    tl.debug_barrier()

    at = first
    start = clock()
    for _ in range(trips):
        keep_loop_rolled()
        for _load in tl.static_range(LOADS):
            at = read_word(at)
    elapsed = clock() - start
    tl.store(ends + lanes, at - first)
    tl.store(cycles + lanes, elapsed)


def chase(p: Named, t: Named) -> Launch:
    if p.level == probe.SHARED:
        return Launch(chase_shared, probe.arguments(p, t), block=WARP)
    constants = {"CACHE": probe.RINGS[p.level].cache}
    return Launch(chase_global, probe.arguments(p, t), block=WARP, constants=constants)
