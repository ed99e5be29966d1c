from functools import partial

from xbackend.suite import Launch, Named

from ..probes._clock import WARP
from ..probes.lop3 import arguments


def _launch(link: str, p: Named, t: Named) -> Launch:
    return Launch(f"logic<{link}, {p.depth}>", arguments(p, t), block=WARP)


plain = partial(_launch, "Plain")
asm = partial(_launch, "Asm")
