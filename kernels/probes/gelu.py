"""GELU in its tanh form: y = x/2 * (1 + tanh(sqrt(2/pi) * (x + 0.044715 x^3)))."""

import math
from collections.abc import Iterator

from xbackend.suite import (
    Expected,
    Has,
    Intent,
    Lacks,
    Named,
    Parameter,
    Probe,
    Tensor,
    Tolerance,
    Variant,
    Work,
)

from ._frontends import FURTHER

_CHUNK = 2**24
# Both tails, where exponentials overflow or vanish.
_EDGES = (1.0, -1.0, 0.0, 1e-3, -5.5, 10.0, -10.0, 30.0, -30.0, 1e4, -1e4)
# A few units in the last place of max(1, |y|). Eager torch rounds after each operation, and 1 + tanh
# cancels for negative x, so a purely relative bound would fail correct code.
_BOUNDS = {"float32": 2**-21, "float16": 2**-10, "bfloat16": 2**-7}


def _input(p: Named) -> Tensor:
    item_bytes = Tensor("x", p.dtype, ()).item_bytes
    return Tensor("x", p.dtype, (p.n,), p.offset * item_bytes)


def _fill(p: Named, t: Named) -> None:
    for chunk in t.x.split(_CHUNK):
        chunk.normal_(std=2)
    t.x[: len(_EDGES)] = t.x.new_tensor(_EDGES[: p.n])


def _reference(p: Named, t: Named) -> Iterator[Expected]:
    for start in range(0, p.n, _CHUNK):
        x = t.x[start : start + _CHUNK].double()
        yield Expected("y", x / 2 * (1 + (math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)).tanh()), start)


def _unchanged(p: Named, t: Named) -> Iterator[Expected]:
    for start in range(0, p.n, _CHUNK):
        yield Expected("y", t.x[start : start + _CHUNK], start)


_INTENT = Intent(
    must=(Lacks("FP64 arithmetic", family="fp64"), Has("special-function instructions", family="special")),
    should=(
        Has("128-bit global loads", family="load", space="global", min_bits=128),
        Has("128-bit global stores", family="store", space="global", min_bits=128),
        Lacks("local memory traffic", space="local"),
    ),
)

PROBE = Probe(
    summary="GELU, tanh form: an elementwise kernel that should run at copy speed",
    parameters=(
        Parameter("dtype", tuple(_BOUNDS), "element type", choices=tuple(_BOUNDS)),
        Parameter("n", 2**26, "elements", minimum=0, maximum=2**36),
        Parameter("offset", 0, "elements by which the input is misaligned", minimum=0, maximum=2**20),
    ),
    variants=(
        Variant("naive", "one element a thread, with the library's tanh"),
        Variant("tuned", "128-bit accesses, and x * sigmoid(2u) from the fast exponential and division"),
    ),
    compiled=(Variant("compiled", "what Inductor writes for the expression"),),
    baselines=(
        Variant("eager", "the expression, written out in torch"),
        Variant("functional", "torch.nn.functional.gelu"),
        Variant("copy", "a plain copy: the limit", reference=_unchanged, ranked=False),
    ),
    inputs=lambda p: (_input(p),),
    outputs=lambda p: (Tensor("y", p.dtype, (p.n,)),),
    fill=_fill,
    reference=_reference,
    tolerance=lambda p: Tolerance(absolute=_BOUNDS[p.dtype], relative=_BOUNDS[p.dtype]),
    intent=lambda p: _INTENT,
    work=lambda p: Work(bytes_moved=2 * p.n * _input(p).item_bytes, flops=9 * p.n),
    on_request=FURTHER,
)
