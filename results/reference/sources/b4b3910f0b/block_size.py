from xbackend.suite import Launch, Named

from ._elementwise import doubling


def plain(p: Named, t: Named) -> Launch:
    return doubling(p, t)
