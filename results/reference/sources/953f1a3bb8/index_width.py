from xbackend.suite import Launch, Named

from ..probes._elementwise import ITEMS
from ..probes.index_width import inputs
from ._elementwise import tiled


def narrow(p: Named, t: Named) -> Launch:
    return tiled("reverse_axes", p, inputs(p, t, "int32"), t.y, "unsigned", items=ITEMS)


def wide(p: Named, t: Named) -> Launch:
    return tiled("reverse_axes", p, inputs(p, t, "int64"), t.y, "size_t", items=ITEMS)
