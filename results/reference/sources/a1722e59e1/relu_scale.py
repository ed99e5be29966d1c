from xbackend.suite import Launch, Named

from ..probes._elementwise import ITEMS
from ._elementwise import tiled


def fused(p: Named, t: Named) -> Launch:
    return tiled("relu_scale", p, (t.x,), t.y, items=ITEMS)
