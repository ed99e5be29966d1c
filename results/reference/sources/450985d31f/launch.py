from xbackend.suite import Launch, Named

from ..probes.launch import UNUSED


def empty(p: Named, t: Named) -> Launch:
    return Launch("no_arguments", ())


def arguments(p: Named, t: Named) -> Launch:
    return Launch("four_tensors", UNUSED)
