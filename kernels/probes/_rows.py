"""What the probes that reduce each row of a matrix `x`, and then rewrite it as `y`, have in common."""

import math
from collections.abc import Callable, Iterator
from typing import Any

from xbackend.suite import Expected, Has, Intent, Lacks, Named, Parameter, Tensor, Tolerance, Variant, cdiv

GROUP = "operations"
_CHUNK = 2**24
_LONGEST_SHORT_ROW, _MOST_COLUMNS = 2**14, 2**18
# The relative error of rounding a float32 result to the element type.
_ROUNDING = {"float32": 0.0, "bfloat16": 2**-8}

PARAMETERS = (
    Parameter("dtype", tuple(_ROUNDING), "element type; arithmetic is in float32", choices=tuple(_ROUNDING)),
    # The length of a row selects the code, so the simulator takes fewer rows and never shorter ones.
    Parameter(
        "columns",
        (1000, 4096, 50257, 131072),
        "elements in a row",
        minimum=1,
        maximum=_MOST_COLUMNS,
        small=_MOST_COLUMNS,
    ),
    Parameter("n", 2**26, "elements, rounded up to whole rows", minimum=1, maximum=2**30, small=2**17 + 1),
)

INTENT = Intent(
    must=(Lacks("FP64 arithmetic", family="fp64"), Has("special-function instructions", family="special")),
    should=(
        Has("128-bit global loads", family="load", space="global", min_bits=128),
        Has("128-bit global stores", family="store", space="global", min_bits=128),
        Lacks("local memory traffic", space="local"),
    ),
)
VARIANTS = (
    Variant("naive", "a block for each row, which reads it again for each step"),
    Variant("tuned", "128-bit accesses; a block keeps what fits of its row in registers, and the rest in L2"),
    Variant(
        "cluster",
        "the blocks of a cluster keep a long row in their registers together",
        applies=lambda p: p.columns > _LONGEST_SHORT_ROW,
    ),
)
COMPILED = (Variant("compiled", "what Inductor writes for it"),)


def row_count(p: Named) -> int:
    return cdiv(p.n, p.columns)


def matrix(name: str, p: Named) -> Tensor:
    return Tensor(name, p.dtype, (row_count(p), p.columns))


def row_slices(p: Named) -> Iterator[slice]:
    """The rows, in pieces that are small enough to hold in float64."""
    step = cdiv(_CHUNK, p.columns)
    return (slice(first, first + step) for first in range(0, row_count(p), step))


def by_rows(p: Named, output: str, values: Callable[[slice], Any]) -> Iterator[Expected]:
    """The reference for a matrix, from a function that computes some of its rows."""
    return (Expected(output, values(rows), rows.start * p.columns) for rows in row_slices(p))


def tolerance(p: Named) -> Tolerance:
    """Most probabilities are tiny, so an absolute bound would pass anything."""
    return Tolerance(relative=2**-16 + _ROUNDING[p.dtype])


def fill_logits(p: Named, t: Named) -> None:
    for rows in row_slices(p):
        t.x[rows].normal_(std=2)
    # Both ends weigh much, so that a sum which misses a ragged end is wrong.
    t.x[:, 0] = t.x[:, -1] = math.log(p.columns)
    # Unless the maximum is subtracted, these rows overflow or vanish.
    t.x[0::4] += 100
    t.x[1::4] -= 100
    # A mask, as attention has.
    t.x[1::4, : p.columns // 2] = -math.inf


def unchanged(p: Named, t: Named) -> Iterator[Expected]:
    return by_rows(p, "y", lambda rows: t.x[rows])


def baselines(
    functional: str, copied: Callable[[Named, Named], Iterator[Expected]] = unchanged
) -> tuple[Variant, ...]:
    return (
        Variant("eager", "the expression, written out in torch"),
        Variant("functional", functional),
        Variant("copy", "a plain copy: the limit", reference=copied, ranked=False),
    )
