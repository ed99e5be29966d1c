import math
from typing import Any

import numpy
from numba_cuda_mlir import cuda
from numba_cuda_mlir.cuda.experimental import consteval
from numba_cuda_mlir.types import float32, uint32, uint64

from xbackend.suite import Launch, Named, block_size, cdiv

from ._elements import converters, load_vector, words_of
from ._unrolling import with_consteval

# A bare literal is a float64, and would take the whole expression with it.
HALF, ONE = numpy.float32(0.5), numpy.float32(1)
SQRT_2_OVER_PI, CUBIC = numpy.float32(math.sqrt(2 / math.pi)), numpy.float32(0.044715)
LINEAR_TERM, CUBIC_TERM = -2 * SQRT_2_OVER_PI, -2 * SQRT_2_OVER_PI * CUBIC
_THREADS = 128


@cuda.jit
def gelu_naive(x: Any, y: Any) -> None:
    i = cuda.grid(1)
    if i < x.size:
        v = float32(x[i])
        y[i] = HALF * v * (ONE + math.tanh(SQRT_2_OVER_PI * (v + CUBIC * v * v * v)))


def naive(p: Named, t: Named) -> Launch:
    threads = block_size(p, 256)
    return Launch(gelu_naive, (t.x, t.y), grid=cdiv(p.n, threads), block=threads)


@cuda.jit(device=True)
def _fast_gelu(stored: Any) -> Any:
    # (1 + tanh(u)) / 2 is 1 / (1 + exp(-2u)), which is shorter and does not cancel for negative x.
    x = float32(stored)
    exponent = x * (CUBIC_TERM * (x * x) + LINEAR_TERM)
    return cuda.libdevice.fast_fdividef(x, ONE + cuda.libdevice.fast_expf(exponent))


def tuned(p: Named, t: Named) -> Launch:
    threads, width, (unpack, store) = block_size(p, _THREADS), 16 // t.x.item_bytes, converters(p.dtype)
    aligned, tile = t.x.is_aligned(16), 2 * threads * width

    @with_consteval
    def store_gelu(words: Any, index: Any, vector: Any) -> None:
        floats = cuda.local.array(width, float32)
        unpack(vector, floats)
        for k in consteval(range(width)):
            floats[k] = _fast_gelu(floats[k])
        store(words, index, floats)

    @cuda.jit
    def gelu_tuned(x: Any, y: Any, x_words: Any, y_words: Any) -> None:
        start = cuda.blockIdx.x * tile
        if aligned and start + tile <= x.size:
            i = cuda.blockIdx.x * (2 * threads) + cuda.threadIdx.x
            first, second = load_vector(x_words, i), load_vector(x_words, i + threads)
            store_gelu(y_words, i, first)
            store_gelu(y_words, i + threads, second)
        else:
            k, rest = uint32(cuda.threadIdx.x), uint32(min(tile, x.size - start))
            while k < rest:
                y[uint64(start + k)] = _fast_gelu(x[uint64(start + k)])
                k = uint32(k + threads)

    args = (t.x, t.y, words_of(t.x), words_of(t.y))
    return Launch(gelu_tuned, args, grid=cdiv(p.n, tile), block=threads)
