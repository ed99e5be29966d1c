import triton
import triton.language as tl

from xbackend.suite import Launch, block_size

from ..probes.affine import HELD


@triton.jit
def apply(x, y, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    v = tl.load(x + i)
    tl.store(y + i, v * v + tl.sqrt(v))


def plain(p, t):
    threads = block_size(p, 128)
    return Launch(apply, (t.x, t.y), p.n // (threads * HELD), threads, {"BLOCK": threads * HELD})
