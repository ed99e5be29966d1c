from xbackend.suite import Launch, Named, PerSM, Scalar, block_size, cdiv

from ..probes.histogram import BINS, aligned_parts

_THREADS = 1024
_VECTORS = 2
_BLOCKS_PER_SM = 2


def naive(p: Named, t: Named) -> Launch:
    threads = block_size(p, 256)
    args = (t.x, Scalar(p.n, "int64"), t.counts)
    return Launch("histogram_naive", args, grid=cdiv(p.n, threads), block=threads, zeroed=(t.counts,))


def privatized(p: Named, t: Named) -> Launch:
    args = (t.x, Scalar(p.n, "int64"), t.counts)
    return Launch(
        "histogram_privatized", args, grid=PerSM(8, cdiv(p.n, BINS)), block=BINS, zeroed=(t.counts,)
    )


def per_warp(p: Named, t: Named) -> Launch:
    args = (t.x, Scalar(p.n, "int64"), t.counts)
    grid = PerSM(_BLOCKS_PER_SM, cdiv(p.n, _THREADS))
    return Launch(f"histogram_per_warp<{_THREADS}>", args, grid, _THREADS, zeroed=(t.counts,))


def tuned(p: Named, t: Named) -> Launch:
    words, head, tail = aligned_parts(t.x)
    vectors = words.size // 4
    return Launch(
        f"histogram_tuned<{_THREADS}, {_VECTORS}>",
        (
            words,
            Scalar(vectors, "int64"),
            head,
            Scalar(head.size, "int32"),
            tail,
            Scalar(tail.size, "int32"),
            t.counts,
        ),
        grid=PerSM(_BLOCKS_PER_SM, cdiv(vectors, _THREADS * _VECTORS)),
        block=_THREADS,
        zeroed=(t.counts,),
    )
