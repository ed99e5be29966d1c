from typing import Any

import triton
import triton.language as tl

from xbackend.suite import Launch, Named, Scalar, Tensor, block_size, cdiv

from ..probes._elementwise import THREADS


@triton.jit
def tile_indices(BLOCK: tl.constexpr) -> tl.tensor:
    return tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)


def tiled(
    kernel: Any, p: Named, inputs: tuple[Tensor | Scalar, ...], y: Tensor, items: int, **constants: Any
) -> Launch:
    """Launches `kernel(inputs..., y, n, BLOCK, constants...)`."""
    threads = block_size(p, THREADS)
    block = items * threads
    args = (*inputs, y, Scalar(y.size, "int64"))
    return Launch(kernel, args, cdiv(y.size, block), threads, {"BLOCK": block, **constants})


@triton.jit
def double(x: tl.tensor, y: tl.tensor, n: tl.tensor, BLOCK: tl.constexpr, STRIDE: tl.constexpr) -> None:
    i = tile_indices(BLOCK)
    tl.store(y + i, 2 * tl.load(x + i * STRIDE, mask=i < n), mask=i < n)


def doubling(p: Named, t: Named, stride: int = 1, items: int = 1) -> Launch:
    return tiled(double, p, (t.x,), t.y, items, STRIDE=stride)
