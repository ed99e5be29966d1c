from typing import Any

from numba import cuda
from numba.cuda.types import float32, int64, uint32

from xbackend.suite import Launch, Named

from ..probes._elementwise import ITEMS
from ._elementwise import tile_map, tiled
from ._intrinsics import inline_ptx

# Numba has no function for this hint.
_load_read_only = inline_ptx("ld.global.nc.f32 $0, [$1];", float32, int64)


@cuda.jit(device=True)
def _plain(array: Any, i: int) -> Any:
    return array[i]


@cuda.jit(device=True)
def _read_only(array: Any, i: int) -> Any:
    return _load_read_only(int64(array.ctypes.data) + 4 * int64(i))


def _launch(p: Named, t: Named, load_index: Any, load_entry: Any) -> Launch:
    map_tile = tile_map(
        p,
        ITEMS,
        lambda arrays, i: uint32(load_index(arrays[0], i)),
        lambda arrays, index: load_entry(arrays[1], index),
        uint32,
    )

    @cuda.jit
    def look_up(indices: Any, table: Any, y: Any) -> None:
        map_tile((indices, table), y)

    return tiled(look_up, p, (t.indices, t.table), t.y, ITEMS)


def default(p: Named, t: Named) -> Launch:
    return _launch(p, t, _plain, _plain)


def read_only(p: Named, t: Named) -> Launch:
    return _launch(p, t, _plain, _read_only)


def streaming(p: Named, t: Named) -> Launch:
    return _launch(p, t, cuda.ldcs, _plain)


def skip_l1(p: Named, t: Named) -> Launch:
    return _launch(p, t, _plain, cuda.ldcg)
