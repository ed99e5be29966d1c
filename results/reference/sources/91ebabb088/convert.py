"""Each result is half the sum of 64 bytes, each converted to float by itself.

A thread reads bytes, or words of four bytes, that lie a warp's width apart. Its neighbours' windows overlap
its own, so nearly all loads hit L1 and the conversions set the time. Halving each term keeps compilers from
adding the bytes as integers, and the sums stay exact.
"""

from collections.abc import Iterator
from functools import partial

from xbackend.suite import Expected, Has, Named, Parameter, Probe, Tensor, Variant, Work

from ._clock import WARP
from ._elementwise import floats, intent, size_parameter

VALUES = 64
_BYTES_A_LOAD = {"bytes": 1, "words": 4}


def load_count(p: Named) -> int:
    return VALUES // _BYTES_A_LOAD[p.loads]


def as_loaded(p: Named, x: Tensor, byte_type: str) -> Tensor:
    return x.view(0, x.size, byte_type if p.loads == "bytes" else "int32")


def _input(p: Named) -> Tensor:
    return Tensor("x", "uint8", ((p.n + WARP * load_count(p)) * _BYTES_A_LOAD[p.loads],))


def _reference(p: Named, t: Named, *, signed: bool) -> Iterator[Expected]:
    values = t.x.char() if signed else t.x
    loaded = values.view(-1, _BYTES_A_LOAD[p.loads]).sum(1).int()
    yield Expected("y", sum(loaded[WARP * k :][: p.n] for k in range(load_count(p))) / 2)


PROBE = Probe(
    summary="int8 against uint8 to float, for bytes loaded one by one and bytes unpacked from words",
    parameters=(
        Parameter("loads", tuple(_BYTES_A_LOAD), "what one load fetches", choices=tuple(_BYTES_A_LOAD)),
        size_parameter(2**23),
    ),
    variants=(
        Variant("signed", "the bytes are int8", reference=partial(_reference, signed=True)),
        Variant("unsigned", "the bytes are uint8"),
    ),
    inputs=lambda p: (_input(p),),
    outputs=lambda p: floats("y", p.n),
    fill=lambda p, t: t.x.random_(256),
    reference=partial(_reference, signed=False),
    intent=lambda p: intent(must=(Has("conversions", family="convert"),)),
    work=lambda p: Work(bytes_moved=_input(p).size + 4 * p.n, flops=2 * VALUES * p.n),
    group="instructions",
)
