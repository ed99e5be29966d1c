from numba import cuda

from xbackend.suite import Launch, Scalar, cdiv


@cuda.jit
def twice(x, y, shift):
    i = cuda.grid(1)
    if i < x.size:
        y[i + shift] = x[i] + x[i]


@cuda.jit
def mistyped(x, y):
    y[0] = x.no_such_attribute


def good(p, t):
    return Launch(twice, (t.x, t.y, Scalar(0, "int64")), cdiv(p.n, 128), 128)


def broken(p, t):
    return Launch(mistyped, (t.x, t.y))


def illegal(p, t):
    return Launch(twice, (t.x, t.y, Scalar(1 << 42, "int64")), cdiv(p.n, 128), 128)
