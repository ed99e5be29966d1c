from xbackend.suite import Launch, block_size

from ..probes.affine import HELD


def plain(p, t):
    threads = block_size(p, 128)
    return Launch(f"plain<{HELD}>", (t.x, t.y), grid=p.n // (threads * HELD), block=threads)


def bounded(p, t):
    return Launch(f"bounded<{HELD}>", (t.x, t.y), grid=p.n // (256 * HELD), block=256)
