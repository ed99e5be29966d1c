import torch

from xbackend.suite import Launch, Named, Scalar, Tensor

from ..probes.histogram import BINS


def cub(p: Named, t: Named) -> Launch:
    if p.n >= 2**31:
        return Launch("cub_histogram<unsigned long long>", (t.x, Scalar(p.n, "int64"), t.counts))
    # CUB counts in shared memory with the output's type, and 64 bits would slow it unfairly.
    narrow = Tensor("narrow_counts", "int32", (BINS,))
    return Launch("cub_histogram<int>", (t.x, Scalar(p.n, "int64"), narrow), result=narrow)


def bincount(p: Named, t: Named) -> Launch:
    return Launch(lambda x: torch.bincount(x, minlength=BINS), (t.x,))
