import triton
import triton.language as tl

from xbackend.suite import Launch, Scalar, Tensor


@triton.jit
def wide_sum(x, y):
    values = tl.load(x + tl.arange(0, 128)).to(tl.float64) * tl.load(y + tl.arange(0, 128))
    tl.store(y, tl.sum(values).to(tl.float32))


@triton.jit
def masked_copy(x, y, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, tl.load(x + i, mask=i < n), mask=i < n)


@triton.jit
def spreading(x, y, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(y + tl.program_id(0) * BLOCK + i, tl.load(x + i * (1 + 8 * tl.program_id(0))))


@triton.jit
def scale(x, y, factor: tl.float64, NARROW: tl.constexpr):
    i = tl.program_id(0) * 128 + tl.arange(0, 128)
    tl.store(y + i, tl.load(x + i) * (factor.to(tl.float32) if NARROW else factor))


@triton.jit
def accumulate(x, y, SEM: tl.constexpr):
    i = tl.arange(0, 128)
    tl.atomic_add(y + i, tl.load(x + tl.program_id(0) * 128 + i), sem=SEM)


@triton.jit
def total(x, y):
    tl.atomic_add(y, tl.sum(tl.load(x + tl.program_id(0) * 128 + tl.arange(0, 128))))


@triton.jit
def locked(x, mutex):
    while tl.atomic_cas(mutex, 0, 1) == 1:
        pass
    i = tl.arange(0, 128)
    tl.store(x + i, tl.load(x + i) + 1)
    tl.atomic_xchg(mutex, 0)


@triton.jit
def strided(x, y, stride):
    i = tl.program_id(0) * 128 + tl.arange(0, 128)
    tl.store(y + i, tl.load(x + i * stride))


@triton.jit
def every_fourth(x, y):
    i = tl.program_id(0) * 128 + tl.arange(0, 128)
    tl.store(y + i, tl.load(x + i * 4))


@triton.jit
def transpose(x, y):
    rows, columns = tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :]
    tl.store(y + rows * 64 + columns, tl.trans(tl.load(x + rows * 64 + columns)))


@triton.jit
def row_sums(x, y, n, FROM_PROGRAM: tl.constexpr):
    i, sums = tl.arange(0, 128), tl.zeros((128,), tl.float32)
    for row in range(tl.program_id(0) if FROM_PROGRAM else 0, n):
        sums += tl.load(x + row * 128 + i)
    tl.store(y + i, sums)


@triton.jit
def embedding(table, at, y, stride):
    rows, columns = tl.program_id(0) * 16 + tl.arange(0, 16)[:, None], tl.arange(0, 32)[None, :]
    tl.store(y + rows * 32 + columns, tl.load(table + tl.load(at + rows) * stride + columns))


AT = Tensor("at", "int64", (1024,))
X, Y = Tensor("x", "float32", (1024,)), Tensor("y", "float32", (1024,))


def launch(kernel, *args, **constants):
    return Launch(kernel, args, block=128, constants=constants)


CASES = {
    "ragged size": (launch(masked_copy, X, Y, Scalar(2**24 + 8, "int32"), BLOCK=1024), {"narrow-access"}),
    "round size": (launch(masked_copy, X, Y, Scalar(2**24, "int32"), BLOCK=1024), set()),
    "one element a thread": (launch(masked_copy, X, Y, Scalar(2**24 + 8, "int32"), BLOCK=128), set()),
    "float64 scalar": (launch(scale, X, Y, Scalar(0.1, "float64"), NARROW=False), {"fp64"}),
    "a block's sum in doubles": (launch(wide_sum, X, Y), {"fp64"}),
    "a block's sum of doubles": (launch(wide_sum, Tensor("x", "float64", (1024,)), Y), set()),
    "narrowed scalar": (launch(scale, X, Y, Scalar(0.1, "float64"), NARROW=True), set()),
    "default ordering": (launch(accumulate, X, Y, SEM=None), {"fenced-atomic"}),
    "default ordering, scalar": (launch(total, X, Y), {"fenced-atomic"}),
    "relaxed": (launch(accumulate, X, Y, SEM="relaxed"), set()),
    "lock": (launch(locked, X, Tensor("mutex", "int32", (1,))), set()),
    "every fourth": (launch(every_fourth, X, Y), {"uncoalesced"}),
    "run-time stride": (launch(strided, X, Y, Scalar(5, "int32")), set()),
    "the compiler's own wide counter": (
        launch(row_sums, X, Y, Scalar(99, "int32"), FROM_PROGRAM=False),
        set(),
    ),
    "the same from a program's id": (launch(row_sums, X, Y, Scalar(99, "int32"), FROM_PROGRAM=True), set()),
    "a 64-bit bound": (launch(row_sums, X, Y, Scalar(2**33, "int64"), FROM_PROGRAM=False), {"wide-index"}),
    "gathered rows": (launch(embedding, X, AT, Y, Scalar(48, "int32")), set()),
    "the compiler's own transpose": (launch(transpose, X, Y), set()),
}
