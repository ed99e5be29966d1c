"""Each thread adds up a column, spread over `live` accumulators. The work does not depend on `live`.

A load waits for the one before, so only other warps can hide its latency, and the time follows the
occupancy. A block of 512 threads may have 128 registers a thread; what does not fit in them spills.
Where much must spill anyway, ptxas may take far fewer registers than it could.
"""

from collections.abc import Iterator

from xbackend.suite import (
    Expected,
    Has,
    Intent,
    Lacks,
    Named,
    Parameter,
    Probe,
    Scalar,
    Tensor,
    Variant,
    Work,
    cdiv,
)

THREADS = 512
# Each value goes to the next GROUP accumulators, times these weights. A weight of 1 or 2 needs no FFMA.
GROUP, FIRST_WEIGHT = 8, 3
_LARGEST_BLOCK = 1024


def _trips(p: Named) -> int:
    return cdiv(p.rows * GROUP, p.live)


def _rows(p: Named) -> int:
    return _trips(p) * p.live // GROUP


def arguments(p: Named, t: Named) -> tuple[Tensor | Scalar, ...]:
    return t.x, t.sums, Scalar(p.columns, "int32"), Scalar(_trips(p), "int32")


def _reference(p: Named, t: Named) -> Iterator[Expected]:
    """Exact in any order: every term is a positive whole number, and the sum stays below 2^24."""
    weights = sum(range(FIRST_WEIGHT, FIRST_WEIGHT + GROUP))
    yield Expected("sums", t.x.view(-1, p.columns).sum(0) * weights)


def _objection(p: Named) -> str | None:
    if p.live % GROUP or p.columns % _LARGEST_BLOCK:
        return f"live must be a multiple of {GROUP}, and columns of {_LARGEST_BLOCK}"
    return "rows times columns must be below 2^31" if _rows(p) * p.columns >= 2**31 else None


PROBE = Probe(
    summary="The same work with more and more live values: occupancy falls, then registers spill",
    group="instructions",
    parameters=(
        Parameter("live", (8, 24, 48, 96, 128, 192, 256), "accumulators a thread", minimum=8, maximum=512),
        Parameter("rows", 96, "loads a thread, rounded up to whole trips", minimum=1, maximum=4096),
        Parameter("columns", 2**19, "threads", minimum=_LARGEST_BLOCK),
    ),
    variants=(Variant("plain", "as many registers as the block size allows"),),
    inputs=lambda p: (Tensor("x", "float32", (_rows(p) * p.columns,)),),
    outputs=lambda p: (Tensor("sums", "float32", (p.columns,)),),
    fill=lambda p, t: t.x.random_(1, 16),
    reference=_reference,
    intent=lambda p: Intent(
        must=(Has("FFMA", opcode="FFMA"), Lacks("FP64 arithmetic", family="fp64")),
        should=(Lacks("local memory traffic", space="local"),),
    ),
    work=lambda p: Work(bytes_moved=4 * (_rows(p) + 1) * p.columns, flops=2 * GROUP * _rows(p) * p.columns),
    objection=_objection,
)
