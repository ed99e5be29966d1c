from xbackend.suite import Launch, Named

from ..probes._chains import arguments
from ..probes._clock import WARP


def _launch(link: str, p: Named, t: Named) -> Launch:
    return Launch(f"chains<{link}, {p.chains}, {p.depth}>", arguments(p, t), block=WARP)


def expression(p: Named, t: Named) -> Launch:
    return _launch("Expression", p, t)


def controlled(p: Named, t: Named) -> Launch:
    return _launch("Controlled", p, t)


def asm(p: Named, t: Named) -> Launch:
    return _launch("Asm", p, t)


def unguarded(p: Named, t: Named) -> Launch:
    return _launch("Unguarded<Controlled>", p, t)
