import triton
import triton.language as tl

from xbackend.suite import Launch, Scalar, cdiv


@triton.jit
def twice(x, y, n, BLOCK: tl.constexpr, SHIFT: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i + SHIFT, 2 * tl.load(x + i, mask=i < n), mask=i < n)


def _launch(p, t, block=128, shift=0):
    return Launch(
        twice, (t.x, t.y, Scalar(p.n, "int64")), cdiv(p.n, block), 128, {"BLOCK": block, "SHIFT": shift}
    )


def good(p, t):
    return _launch(p, t)


def broken(p, t):
    return _launch(p, t, block=100)


def illegal(p, t):
    return _launch(p, t, shift=1 << 42)
