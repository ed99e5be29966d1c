from typing import Any

from numba import cuda
from numba.cuda.types import uint32, uint64

from xbackend.suite import Launch, Named

from ..probes._elementwise import ITEMS
from ..probes.index_width import inputs
from ._elementwise import tile_map, tiled


def _launch(p: Named, t: Named, index: Any, dtype: str) -> Launch:
    def load(given: Any, place: int) -> Any:
        x, na, nb, nc, row = given
        # Numba widens every integer result to 64 bits, so each is narrowed again.
        i = index(place)
        rows = index(i // row)
        planes = index(rows // na)
        return x[index(((rows % na * nb + planes % nb) * nc + planes // nb) * row + i % row)]

    map_tile = tile_map(p, ITEMS, load, lambda given, v: v)

    @cuda.jit
    def reverse_axes(x: Any, na: int, nb: int, nc: int, row: int, y: Any) -> None:
        map_tile((x, index(na), index(nb), index(nc), index(row)), y)

    return tiled(reverse_axes, p, inputs(p, t, dtype), t.y, ITEMS)


def narrow(p: Named, t: Named) -> Launch:
    return _launch(p, t, uint32, "int32")


def wide(p: Named, t: Named) -> Launch:
    return _launch(p, t, uint64, "int64")
