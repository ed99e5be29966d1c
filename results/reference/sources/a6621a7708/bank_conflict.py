from xbackend.suite import Launch, Named

from ..probes.bank_conflict import THREADS, arguments


def strided(p: Named, t: Named) -> Launch:
    return Launch(f"read_banks<{p.stride}, {p.step}>", arguments(p, t), block=THREADS)
