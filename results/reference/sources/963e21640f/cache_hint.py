from xbackend.suite import Launch, Named

from ..probes._elementwise import ITEMS
from ._elementwise import tiled


def _launch(p: Named, t: Named, index_hint: str, table_hint: str) -> Launch:
    return tiled("look_up", p, (t.indices, t.table), t.y, index_hint, table_hint, items=ITEMS)


def default(p: Named, t: Named) -> Launch:
    return _launch(p, t, "Plain", "Plain")


def read_only(p: Named, t: Named) -> Launch:
    return _launch(p, t, "Plain", "ReadOnly")


def streaming(p: Named, t: Named) -> Launch:
    return _launch(p, t, "Streaming", "Plain")


def skip_l1(p: Named, t: Named) -> Launch:
    return _launch(p, t, "Plain", "SkipL1")
