from typing import Any

from numba import cuda
from numba.cuda.types import float32

from xbackend.suite import Launch, Named

from ..probes._elementwise import ITEMS
from ._elementwise import tile_map, tiled


def fused(p: Named, t: Named) -> Launch:
    map_tile = tile_map(p, ITEMS, lambda x, i: x[i], lambda x, v: float32(2) * max(v, float32(0)))

    @cuda.jit
    def relu_scale(x: Any, y: Any) -> None:
        map_tile(x, y)

    return tiled(relu_scale, p, (t.x,), t.y, ITEMS)
