from xbackend.suite import Launch, Named

from ..probes._clock import WARP
from ..probes.latency import RINGS, SHARED, arguments


def chase(p: Named, t: Named) -> Launch:
    kernel = "chase_shared" if p.level == SHARED else f"chase_global<{RINGS[p.level].cache}>"
    return Launch(kernel, arguments(p, t), block=WARP)
