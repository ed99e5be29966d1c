"""One warp repeats `chains` chains of `depth` operations for `trips` trips, between two clock reads."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

from xbackend.suite import (
    Chains,
    Expected,
    Intent,
    Launch,
    Named,
    Parameter,
    Probe,
    Scalar,
    Tensor,
    Variant,
    Work,
)

from ._clock import WARP, cycles_per_trip
from ._frontends import FURTHER

# The operands of the controlled forms. Kernels get them at run time, so that nothing folds.
SCALE, SHIFT = 1 + 2**-20, 1.25
# Beyond this many links, a float32 accumulator would grow too large to notice one.
_MOST_LINKS = 2**20


def step_scale(step: int, depth: int) -> float:
    """The expression form's factors. They are never 1, and over a trip they nearly cancel."""
    return 1 + (4 * step + 1 - 2 * depth) / 2**22


def step_shift(step: int) -> float:
    return 1 + (step + 1) / 2**10


def arguments(p: Named, t: Named) -> tuple[Tensor | Scalar, ...]:
    return (
        t.seeds,
        t.results,
        t.cycles,
        Scalar(SCALE, "float32"),
        Scalar(SHIFT, "float32"),
        Scalar(p.trips, "int32"),
    )


def variants_from(
    launch: Callable[..., Launch], expression: Any, controlled: Any, asm: Any
) -> tuple[Callable[[Named, Named], Launch], ...]:
    """A frontend's `expression`, `controlled`, `asm` and `unguarded`, from its three kinds of link."""
    guarded = (partial(launch, link) for link in (expression, controlled, asm))
    return *guarded, partial(launch, controlled, guarded=False)


def operands(depth: int, *, fused: bool, expression: bool) -> tuple[tuple[float, float], ...]:
    """The factor and the addend of each step."""
    steps = [
        (step_scale(step, depth), step_shift(step)) if expression else (SCALE, SHIFT) for step in range(depth)
    ]
    return tuple((scale if fused else 1.0, shift) for scale, shift in steps)


def simulate(seeds: Any, links: Sequence[tuple[Any, Any]], trips: int) -> Any:
    """Bit-exact: with these constants `x * scale + shift` fits a float64, so each link rounds once."""
    import numpy

    x = numpy.array(seeds, dtype=numpy.float64)
    for _ in range(trips):
        for scale, shift in links:
            x = (x * scale + shift).astype(numpy.float32).astype(numpy.float64)
    return x


_simulate_once = lru_cache(maxsize=4)(simulate)


def _reference(p: Named, t: Named, *, fused: bool, expression: bool) -> Iterator[Expected]:
    links = operands(p.depth, fused=fused, expression=expression)
    yield Expected("results", _simulate_once(tuple(t.seeds.tolist()), links, p.trips).copy())


def _fill(p: Named, t: Named) -> None:
    # Compilers merge chains with equal seeds, and move those that all lanes share to the uniform datapath.
    t.seeds.uniform_(1, 2)


def _metrics(p: Named, execute: Callable[..., Named]) -> dict[str, float]:
    cycles = cycles_per_trip(p, execute)
    return {"cycles_per_op": cycles / (p.chains * p.depth), "cycles_per_trip": cycles}


def _objection(p: Named) -> str | None:
    if p.depth * p.trips > _MOST_LINKS:
        return f"depth times trips may be at most {_MOST_LINKS}, or the check could miss a dropped link"
    return None


def chain_probe(summary: str, opcode: str, chains: int, depth: int) -> Probe:
    fused = opcode == "FFMA"
    return Probe(
        summary=summary,
        parameters=(
            Parameter("chains", chains, "independent accumulators", minimum=1, maximum=64),
            Parameter(
                "depth", depth, "links of each chain in a trip", minimum=1, maximum=1024, tries=(4, 8, 16, 32)
            ),
            Parameter("trips", 512, "times round the loop", minimum=1, small=7),
        ),
        variants=(
            Variant(
                "expression",
                "plain source, with other constants at each step",
                reference=partial(_reference, fused=fused, expression=True),
            ),
            Variant("unguarded", "fixed operands, and nothing keeps the loop rolled", default=False),
            Variant("controlled", "plain source, with fixed operands"),
            Variant("asm", "inline PTX, with fixed operands"),
        ),
        inputs=lambda p: (Tensor("seeds", "float32", (p.chains * WARP,)),),
        outputs=lambda p: (Tensor("results", "float32", (p.chains * WARP,)),),
        readings=lambda p: (Tensor("cycles", "int64", (1,)),),
        fill=_fill,
        reference=partial(_reference, fused=fused, expression=False),
        intent=lambda p: Intent(loops=(Chains(opcode, p.chains, p.depth),)),
        work=lambda p: Work(flops=(2 if fused else 1) * p.chains * p.depth * p.trips * WARP),
        metrics=_metrics,
        objection=_objection,
        on_request=FURTHER,
    )
