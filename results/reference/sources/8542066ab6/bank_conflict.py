import triton
import triton.language as tl

from xbackend.suite import Launch, Named

from ..probes import bank_conflict as probe
from ._clock import clock, keep_loop_rolled
from ._shared_words import declare_words, read_word, write_word

THREADS = tl.constexpr(probe.THREADS)
LOADS = tl.constexpr(probe.LOADS)
WORDS = tl.constexpr(probe.WORDS)
STARTS = tl.constexpr(probe.STARTS)


@triton.jit(do_not_specialize=["trips"])
def read_banks(
    words: tl.tensor,
    sums: tl.tensor,
    cycles: tl.tensor,
    trips: tl.tensor,
    STRIDE: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    tile = declare_words(WORDS)
    # One element a thread, so that element and lane are the same thing.
    threads = tl.arange(0, THREADS)
    for i in tl.static_range(0, WORDS, THREADS):
        write_word(tile + 4 * (i + threads), tl.load(words + i + threads))
    tl.debug_barrier()

    total = tl.zeros([THREADS], tl.int32)
    start = clock()
    for trip in range(trips):
        keep_loop_rolled()
        first = tile + 4 * (threads % 32 * STRIDE + trip % STARTS)
        for k in tl.static_range(LOADS):
            total += read_word(first + 4 * k * STEP)
    elapsed = clock() - start
    tl.store(sums + threads, total)
    tl.store(cycles + threads, elapsed)


def strided(p: Named, t: Named) -> Launch:
    constants = {"STRIDE": p.stride, "STEP": p.step}
    return Launch(read_banks, probe.arguments(p, t), block=probe.THREADS, constants=constants)
