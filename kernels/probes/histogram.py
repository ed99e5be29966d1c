"""Count bytes into 256 bins."""

from collections.abc import Iterator

from xbackend.suite import Expected, Has, Intent, Lacks, Named, Parameter, Probe, Tensor, Variant, Work

from ._frontends import FURTHER

BINS = 256
VECTOR_BYTES = 16
_CHUNK = 2**24


def aligned_parts(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Whole aligned 16-byte vectors as int32 words, and the fewer than 16 bytes before and after them."""
    start = min(x.size, -x.offset_bytes % VECTOR_BYTES)
    stop = start + (x.size - start) // VECTOR_BYTES * VECTOR_BYTES
    return x.view(start, stop, "int32"), x.view(0, start), x.view(stop, x.size)


def _fill(p: Named, t: Named) -> None:
    for chunk in t.x.split(_CHUNK):
        if p.data == "uniform":
            chunk.random_(BINS)
        elif p.data == "skewed":
            # A quarter of the bytes fall in the first bin, and half in the first sixteen.
            chunk.copy_(chunk.float().uniform_().square_().square_().mul_(BINS).clamp_(max=BINS - 1))
        else:
            # Above 127, so that a signed read shows.
            chunk.fill_(201)


def _reference(p: Named, t: Named) -> Iterator[Expected]:
    import torch

    # Sorting shares nothing with the kernels under test, nor with torch.bincount.
    edges = torch.arange(BINS, dtype=torch.uint8, device=t.x.device)
    at_most = torch.zeros(BINS, dtype=torch.int64, device=t.x.device)
    for chunk in t.x.split(_CHUNK):
        at_most += torch.searchsorted(chunk.sort().values, edges, right=True)
    yield Expected("counts", at_most.diff(prepend=at_most.new_zeros(1)))


_INTENT = Intent(
    must=(Has("global atomics", family="atomic", space="global"), Lacks("FP64 arithmetic", family="fp64")),
    should=(
        Has("shared-memory atomics", family="atomic", space="shared"),
        Has("128-bit global loads", family="load", space="global", min_bits=128),
        Lacks("memory fences", family="fence"),
        Lacks("local memory traffic", space="local"),
    ),
)
_DATA = ("uniform", "skewed", "constant")

PROBE = Probe(
    summary="Bytes into 256 bins: atomics and their privatisation",
    parameters=(
        Parameter("data", _DATA, "how the bytes are distributed", choices=_DATA, data_only=True),
        Parameter("n", 2**28, "bytes", minimum=0, maximum=2**36),
        Parameter("offset", 0, "bytes by which the input is misaligned", minimum=0, maximum=2**20),
    ),
    variants=(
        Variant("naive", "one global atomic for each byte"),
        Variant("privatized", "one private histogram for each block"),
        Variant("per_warp", "the same byte loads, and one shared copy for each warp"),
        Variant("tuned", "128-bit loads, and a shared copy for each lane, so that no two lanes share a bank"),
    ),
    baselines=(Variant("cub", "cub::DeviceHistogram"), Variant("bincount", "torch.bincount")),
    inputs=lambda p: (Tensor("x", "uint8", (p.n,), p.offset),),
    outputs=lambda p: (Tensor("counts", "int64", (BINS,)),),
    fill=_fill,
    reference=_reference,
    intent=lambda p: _INTENT,
    work=lambda p: Work(bytes_moved=p.n + 8 * BINS),
    on_request=FURTHER,
)
