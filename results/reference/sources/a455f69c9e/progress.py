from functools import partial

from xbackend.suite import Launch, Named

from ..probes.progress import THREADS, arguments


def _launch(link: str, p: Named, t: Named) -> Launch:
    return Launch(f"progress<fused::{link}, added::{link}, {p.operations}>", arguments(p, t), block=THREADS)


expression = partial(_launch, "Expression")
controlled = partial(_launch, "Controlled")
