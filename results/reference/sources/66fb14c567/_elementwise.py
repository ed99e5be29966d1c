"""What the probes that write one float for each index have in common."""

from collections.abc import Callable, Iterator
from typing import Any

from xbackend.suite import Expected, Has, Intent, Lacks, Named, Parameter, Probe, Tensor, Variant, Work

THREADS = 256
# Elements a thread. With fewer, too few loads are in flight to fill the memory bus.
ITEMS = 4
_CHUNK = 2**24


def size_parameter(default: int) -> Parameter:
    return Parameter("n", default, "results", minimum=0, maximum=2**33)


def floats(name: str, size: int) -> tuple[Tensor]:
    return (Tensor(name, "float32", (size,)),)


def fill_normal(p: Named, t: Named) -> None:
    t.x.normal_()


def mapped(source: Any, function: Callable[[Any], Any]) -> Iterator[Expected]:
    """The reference for y = function(source), in pieces."""
    for start in range(0, len(source), _CHUNK):
        yield Expected("y", function(source[start : start + _CHUNK]), start)


def intent(must: tuple[Has, ...] = (), should: tuple[Has, ...] = ()) -> Intent:
    return Intent(
        must=(
            *must,
            Has("global loads", family="load", space="global"),
            Has("global stores", family="store", space="global"),
            Lacks("FP64 arithmetic", family="fp64"),
        ),
        should=(*should, Lacks("local memory traffic", space="local")),
    )


def doubling_probe(
    summary: str, swept: Parameter, n: int, stride: Callable[[Named], int] = lambda p: 1
) -> Probe:
    """y[i] = 2 x[stride i]: so little arithmetic that only the way to memory counts."""
    return Probe(
        summary=summary,
        parameters=(swept, size_parameter(n)),
        variants=(Variant("plain", "y = 2x"),),
        inputs=lambda p: floats("x", p.n * stride(p)),
        outputs=lambda p: floats("y", p.n),
        fill=fill_normal,
        reference=lambda p, t: mapped(t.x[:: stride(p)], lambda x: 2 * x),
        intent=lambda p: intent(),
        work=lambda p: Work(bytes_moved=8 * p.n, flops=p.n),
        group="memory",
    )
