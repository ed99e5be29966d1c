import triton
import triton.language as tl

from xbackend.suite import Launch, Named

from ..probes._elementwise import ITEMS
from ._elementwise import tile_indices, tiled


@triton.jit
def relu_scale(x: tl.tensor, y: tl.tensor, n: tl.tensor, BLOCK: tl.constexpr) -> None:
    i = tile_indices(BLOCK)
    tl.store(y + i, 2 * tl.maximum(tl.load(x + i, mask=i < n), 0), mask=i < n)


def fused(p: Named, t: Named) -> Launch:
    return tiled(relu_scale, p, (t.x,), t.y, ITEMS)
