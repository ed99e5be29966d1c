import triton
import triton.language as tl

from xbackend.suite import Launch, Named

from ..probes.convert import as_loaded, load_count
from ._elementwise import tile_indices, tiled

WARP = tl.constexpr(32)


@triton.jit
def sum_bytes(
    x: tl.tensor,
    y: tl.tensor,
    n: tl.tensor,
    BLOCK: tl.constexpr,
    BYTE: tl.constexpr,
    LOADS: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    i = tile_indices(BLOCK)
    # A masked byte load brings a PRMT of its own, so lanes past the end read the first window instead.
    window = x + tl.where(i < n, i, 0)
    total = tl.zeros([BLOCK], tl.float32)
    for k in tl.static_range(LOADS):
        loaded = tl.load(window + k * WARP)
        for shift in tl.static_range(0, 8 * WIDTH, 8):
            total = tl.fma((loaded >> shift).to(BYTE).to(tl.float32), 0.5, total)
    tl.store(y + i, total, mask=i < n)


def _launch(p: Named, t: Named, byte_type: str) -> Launch:
    x = as_loaded(p, t.x, byte_type)
    return tiled(
        sum_bytes, p, (x,), t.y, items=1, BYTE=getattr(tl, byte_type), LOADS=load_count(p), WIDTH=x.item_bytes
    )


def signed(p: Named, t: Named) -> Launch:
    return _launch(p, t, "int8")


def unsigned(p: Named, t: Named) -> Launch:
    return _launch(p, t, "uint8")
