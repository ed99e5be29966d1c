import math
from typing import Any

import cutlass
from cutlass import Constexpr, Float32, Int32, Int64, cute

from xbackend.suite import Launch, Named, Scalar, block_size, cdiv

from ._memory import VECTOR_BYTES, block_start, flat, vectors

SQRT_2_OVER_PI, CUBIC = math.sqrt(2 / math.pi), 0.044715
_THREADS = 128
_VECTORS = 2


@cute.kernel
def gelu_naive(x: cute.Pointer, y: cute.Pointer, n: Int64) -> None:
    i = block_start(cute.arch.block_dim()[0]) + cute.arch.thread_idx()[0]
    if i < n:
        v = Float32(flat(x + i)[0])
        flat(y + i)[0] = y.dtype(0.5 * v * (1 + cute.math.tanh(SQRT_2_OVER_PI * (v + CUBIC * v * v * v))))


def _fast_gelu(stored: Any) -> Any:
    # (1 + tanh(u)) / 2 is 1 / (1 + exp(-2u)), which is shorter and does not cancel for negative x.
    x, factor = Float32(stored), -2 * SQRT_2_OVER_PI * math.log2(math.e)
    power = cute.math.exp2(x * (factor * CUBIC * (x * x) + factor), fastmath=True)
    return (x * cute.arch.rcp_approx(1 + power)).to(stored.dtype)


@cute.kernel
def gelu_tuned(x: cute.Pointer, y: cute.Pointer, n: Int64, threads: Constexpr, tile: Constexpr) -> None:
    start = block_start(tile)
    if cutlass.const_expr(x.alignment == VECTOR_BYTES) and start + tile <= n:
        items = cute.make_rmem_tensor_like(vectors(x, _VECTORS, threads))
        cute.autovec_copy(vectors(x + start, _VECTORS, threads), items)
        for k in cutlass.range_constexpr(cute.size(items)):
            items[k] = _fast_gelu(items[k])
        cute.autovec_copy(items, vectors(y + start, _VECTORS, threads))
    else:
        for i in range(cute.arch.thread_idx()[0], Int32(min(n - start, tile)), threads):
            flat(y + start)[i] = _fast_gelu(flat(x + start)[i])


def naive(p: Named, t: Named) -> Launch:
    threads = block_size(p, 256)
    return Launch(gelu_naive, (t.x, t.y, Scalar(p.n, "int64")), grid=cdiv(p.n, threads), block=threads)


def tuned(p: Named, t: Named) -> Launch:
    threads = block_size(p, _THREADS)
    tile = threads * _VECTORS * VECTOR_BYTES // t.x.item_bytes
    args = (t.x, t.y, Scalar(p.n, "int64"))
    return Launch(gelu_tuned, args, cdiv(p.n, tile), threads, {"threads": threads, "tile": tile})
