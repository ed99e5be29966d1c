import triton
import triton.language as tl

from xbackend.suite import Launch, Named

from ..probes._elementwise import ITEMS
from ..probes.index_width import inputs
from ._elementwise import tile_indices, tiled


# If Triton knew that rows are aligned, it would divide once for four elements, and do less than its rivals.
@triton.jit(do_not_specialize=["x", "na", "nb", "nc", "row", "y"])
def reverse_axes(
    x: tl.tensor,
    na: tl.tensor,
    nb: tl.tensor,
    nc: tl.tensor,
    row: tl.tensor,
    y: tl.tensor,
    n: tl.tensor,
    BLOCK: tl.constexpr,
    INDEX: tl.constexpr,
) -> None:
    place = tile_indices(BLOCK)
    i, na, nb, nc, row = place.to(INDEX), na.to(INDEX), nb.to(INDEX), nc.to(INDEX), row.to(INDEX)
    rows = i // row
    planes = rows // na
    source = ((rows % na * nb + planes % nb) * nc + planes // nb) * row + i % row
    tl.store(y + place, tl.load(x + source, mask=place < n), mask=place < n)


def narrow(p: Named, t: Named) -> Launch:
    return tiled(reverse_axes, p, inputs(p, t, "int32"), t.y, ITEMS, INDEX=tl.uint32)


def wide(p: Named, t: Named) -> Launch:
    return tiled(reverse_axes, p, inputs(p, t, "int64"), t.y, ITEMS, INDEX=tl.uint64)
