from collections.abc import Callable
from typing import Any

from numba import cuda
from numba.cuda.types import float32, uint64

from xbackend.suite import Launch, Named, Scalar, Tensor, block_size, cdiv

from ..probes._elementwise import THREADS
from ._intrinsics import unrolled


def tile_map(
    p: Named, items: int, load: Callable[..., Any], apply: Callable[..., Any], loaded_type: Any = float32
) -> Any:
    """A device function of `(inputs, y)` that sets y[i] = apply(inputs, load(inputs, i)) for a block's tile.

    A thread's items lie a block's width apart, so that a warp's lanes stay side by side, and it loads them
    all before it uses any.
    """
    threads = block_size(p, THREADS)
    load, apply = cuda.jit(load, device=True), cuda.jit(apply, device=True)

    # Unsigned indices, or Numba would check each for Python's negative wrap-around.
    def fetch(k: int, inputs: Any, loaded: Any, first: int, n: int) -> None:
        i = first + k * threads
        loaded[k] = load(inputs, uint64(i)) if i < n else loaded_type(0)

    def compute(k: int, inputs: Any, loaded: Any, results: Any) -> None:
        results[k] = apply(inputs, loaded[k])

    def store(k: int, results: Any, y: Any, first: int) -> None:
        i = first + k * threads
        if i < y.size:
            y[uint64(i)] = results[k]

    fetch_all, compute_all, store_all = (unrolled(items, step) for step in (fetch, compute, store))

    @cuda.jit(device=True)
    def map_tile(inputs: Any, y: Any) -> None:
        first = cuda.blockIdx.x * (items * threads) + cuda.threadIdx.x
        # Every index into these is a constant, so they live in registers.
        loaded, results = cuda.local.array(items, loaded_type), cuda.local.array(items, float32)
        fetch_all(inputs, loaded, first, y.size)
        compute_all(inputs, loaded, results)
        store_all(results, y, first)
        # Otherwise the last guard becomes an exit, and ptxas sinks a read-only load below the stores.
        cuda.syncwarp()

    return map_tile


def tiled(kernel: Any, p: Named, inputs: tuple[Tensor | Scalar, ...], y: Tensor, items: int) -> Launch:
    """Launches `kernel(inputs..., y)`."""
    threads = block_size(p, THREADS)
    return Launch(kernel, (*inputs, y), cdiv(y.size, items * threads), threads)


def each(result: Callable[..., Any], p: Named, x: Tensor, y: Tensor) -> Launch:
    """Launches y[i] = result(x, i), with a thread for each."""
    result = cuda.jit(result, device=True)

    @cuda.jit
    def each_result(x: Any, y: Any) -> None:
        i = cuda.grid(1)
        if i < y.size:
            y[uint64(i)] = result(x, uint64(i))

    return tiled(each_result, p, (x,), y, items=1)


def doubling(p: Named, t: Named, stride: int = 1, items: int = 1) -> Launch:
    map_tile = tile_map(p, items, lambda x, i: x[i * uint64(stride)], lambda x, v: float32(2) * v)

    @cuda.jit
    def double(x: Any, y: Any) -> None:
        map_tile(x, y)

    return tiled(double, p, (t.x,), t.y, items)
