import math

from numba import cuda
from numba.cuda.types import float32, uint32

from xbackend.suite import Launch, Scalar, Tensor


@cuda.jit
def bare_gelu(x, y):
    i = cuda.grid(1)
    y[i] = 0.5 * x[i] * (1 + math.tanh(0.7978845608 * (x[i] + 0.044715 * x[i] ** 3)))


@cuda.jit
def float32_gelu(x, y):
    i = cuda.grid(1)
    inner = float32(0.7978845608) * (x[i] + float32(0.044715) * x[i] * x[i] * x[i])
    y[i] = float32(0.5) * x[i] * (float32(1) + math.tanh(inner))


@cuda.jit
def remainder(x, y, n):
    i = cuda.grid(1)
    y[i] = x[i % n]


@cuda.jit
def constant_quotient(x, y):
    i = cuda.grid(1)
    y[i] = x[i // 1000]


@cuda.jit
def narrow_remainder(x, y, n):
    i = uint32(cuda.grid(1))
    y[i] = x[uint32(i % uint32(n))]


@cuda.jit
def grid_stride(x, y):
    for i in range(cuda.grid(1), x.size, cuda.gridsize(1)):
        y[i] = x[i]


@cuda.jit
def gather(x, at, y):
    i = cuda.grid(1)
    y[i] = x[at[i]]


@cuda.jit
def unsigned_gather(x, at, y):
    i = cuda.grid(1)
    y[i] = x[uint32(at[i])]


@cuda.jit
def every_fourth(x, y):
    i = cuda.grid(1)
    y[i] = x[4 * i]


@cuda.jit
def indexed_array(x, y, at):
    held = cuda.local.array(300, float32)
    held[at] = x[0]
    held[at + 7] = x[1]
    y[cuda.grid(1)] = held[cuda.threadIdx.x]


def transpose(row):
    @cuda.jit
    def kernel(x, y):
        tile = cuda.shared.array((32, row), float32)
        a, b = cuda.threadIdx.x, cuda.threadIdx.y
        tile[b, a] = x[b * 32 + a]
        cuda.syncthreads()
        y[b * 32 + a] = tile[a, b]

    return kernel


X, Y, N = Tensor("x", "float32", (1024,)), Tensor("y", "float32", (1024,)), Scalar(7, "int64")
DOUBLES = (Tensor("x", "float64", (1024,)), Tensor("y", "float64", (1024,)))


@cuda.jit
def bare_sine(x, y):
    i = cuda.grid(1)
    y[i] = math.sin(x[i] * 0.5)


CASES = {
    "a routine with a table": (Launch(bare_sine, (X, Y)), {"fp64"}),
    "bare literals": (Launch(bare_gelu, (X, Y)), {"fp64"}),
    "float32 literals": (Launch(float32_gelu, (X, Y)), set()),
    "double arrays": (Launch(bare_gelu, DOUBLES), set()),
    "remainder": (Launch(remainder, (X, Y, N)), {"wide-index"}),
    "quotient by a constant": (Launch(constant_quotient, (X, Y)), {"wide-index"}),
    "32-bit remainder": (Launch(narrow_remainder, (X, Y, N)), set()),
    "range": (Launch(grid_stride, (X, Y)), {"wide-index"}),
    "int32 indices": (Launch(gather, (X, Tensor("at", "int32", (1024,)), Y)), {"negative-index"}),
    "int64 indices": (Launch(gather, (X, Tensor("at", "int64", (1024,)), Y)), {"negative-index"}),
    "uint8 indices": (Launch(gather, (X, Tensor("at", "uint8", (1024,)), Y)), set()),
    "converted indices": (Launch(unsigned_gather, (X, Tensor("at", "int32", (1024,)), Y)), set()),
    "every fourth": (Launch(every_fourth, (X, Y)), {"uncoalesced"}),
    "indexed array": (Launch(indexed_array, (X, Y, N)), {"local-array"}),
    "unpadded": (Launch(transpose(32), (X, Y)), {"bank-conflict"}),
    "padded": (Launch(transpose(33), (X, Y)), set()),
}
