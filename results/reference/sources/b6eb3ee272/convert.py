from typing import Any

from numba import cuda
from numba.cuda import types
from numba.cuda.types import float32, int32, uint64

from xbackend.suite import Launch, Named

from ..probes._clock import WARP
from ..probes.convert import VALUES, as_loaded
from ._elementwise import each
from ._intrinsics import unrolled


def _launch(p: Named, t: Named, byte_type: str) -> Launch:
    loaded, byte = as_loaded(p, t.x, byte_type), getattr(types, byte_type)
    width = loaded.item_bytes

    def add(k: int, total: Any, x: Any, i: int) -> None:
        value = byte(int32(x[i + uint64(k // width * WARP)]) >> 8 * (k % width))
        total[0] = cuda.fma(float32(value), float32(0.5), total[0])

    add_all = unrolled(VALUES, add)

    def sum_bytes(x: Any, i: int) -> Any:
        total = cuda.local.array(1, float32)
        total[0] = 0
        add_all(total, x, i)
        return total[0]

    return each(sum_bytes, p, loaded, t.y)


def signed(p: Named, t: Named) -> Launch:
    return _launch(p, t, "int8")


def unsigned(p: Named, t: Named) -> Launch:
    return _launch(p, t, "uint8")
