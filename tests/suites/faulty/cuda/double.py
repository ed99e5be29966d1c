import os
from functools import partial

from xbackend.suite import Launch, Scalar, Unsupported, cdiv


def _launch(fault, p, t):
    return Launch(f"twice<Fault::{fault}>", (t.x, t.y, Scalar(p.n, "int64")), grid=cdiv(p.n, 128), block=128)


good = good_too = partial(_launch, "good")
broken = partial(_launch, "broken")
wrong = partial(_launch, "wrong")
nan = partial(_launch, "nan")
zeros = partial(_launch, "zeros")
unwritten = partial(_launch, "unwritten")
overrun = partial(_launch, "overrun")
clobber = partial(_launch, "clobber")
illegal = partial(_launch, "illegal")
endless = partial(_launch, "endless")


def abort(p, t):
    os.abort()


def inexpressible(p, t):
    raise Unsupported("CUDA cannot say this")
