from xbackend.suite import Launch, Named, block_size

from ..probes.registers import THREADS, arguments


def plain(p: Named, t: Named) -> Launch:
    block = block_size(p, THREADS)
    return Launch(f"column_sums<{block}, {p.live}>", arguments(p, t), p.columns // block, block)
