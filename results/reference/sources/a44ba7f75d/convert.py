from xbackend.suite import Launch, Named

from ..probes.convert import as_loaded, load_count
from ._elementwise import each


def _launch(p: Named, t: Named, byte_type: str) -> Launch:
    return each(f"sum_bytes<{byte_type}_t, {as_loaded(p, t.x, byte_type).dtype}_t, {load_count(p)}>", p, t)


def signed(p: Named, t: Named) -> Launch:
    return _launch(p, t, "int8")


def unsigned(p: Named, t: Named) -> Launch:
    return _launch(p, t, "uint8")
