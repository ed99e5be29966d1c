"""What the matmul kernels share: unsigned indices, rolled loops, and the way of halves to global memory."""

from typing import Any

from numba import cuda
from numba.cuda.types import float32, int32, int64, uint32, void

from ._intrinsics import inline_ptx

keep_rolled = inline_ptx('.pragma "nounroll";', void, volatile=True)
pack = inline_ptx("cvt.rn.f16x2.f32 $0, $2, $1;", uint32, float32, float32)
_join = inline_ptx("mov.b64 $0, {$1, $2};", int64, uint32, uint32)


# With signed indices, every division and subscript would provide for negative numbers.
@cuda.jit(device=True)
def thread_number() -> int:
    return uint32(cuda.threadIdx.x)


@cuda.jit(device=True)
def store_pairs(c: Any, row: int, first: int, second: int) -> None:
    """Four lanes hold 16 halves, as a pair from each eight. Neighbours trade one, to fill whole sectors."""
    odd = thread_number() % 2
    traded = uint32(cuda.shfl_xor_sync(0xFFFFFFFF, int32(first if odd else second), 1))
    c[row + 2 * odd + thread_number() // 2 % 2] = _join(traded if odd else first, second if odd else traded)
