"""RMS normalisation of each row: y = x / sqrt(mean(x^2) + epsilon) * weight."""

import math
from typing import Any

from xbackend.suite import Named, Probe, Tensor, Work

from . import _rows
from ._rows import by_rows, matrix

EPSILON = 1e-6


def _fill(p: Named, t: Named) -> None:
    for rows in _rows.row_slices(p):
        t.x[rows].normal_()
    # Both ends weigh much, so that a sum which misses a ragged end is wrong.
    t.x[:, 0] = t.x[:, -1] = math.sqrt(p.columns) / 2
    # In these rows, epsilon counts.
    t.x[1::4] *= math.sqrt(EPSILON)
    t.weight.uniform_(0.5, 2)


def _normalised(x: Any, weight: Any) -> Any:
    return x / (x.square().mean(1, keepdim=True) + EPSILON).sqrt() * weight


PROBE = Probe(
    summary="RMS normalisation of each row, with a weight for each column",
    parameters=_rows.PARAMETERS,
    variants=_rows.VARIANTS,
    compiled=_rows.COMPILED,
    baselines=_rows.baselines("torch.nn.functional.rms_norm"),
    inputs=lambda p: (matrix("x", p), Tensor("weight", p.dtype, (p.columns,))),
    outputs=lambda p: (matrix("y", p),),
    fill=_fill,
    reference=lambda p, t: by_rows(p, "y", lambda rows: _normalised(t.x[rows].double(), t.weight.double())),
    tolerance=_rows.tolerance,
    intent=lambda p: _rows.INTENT,
    work=lambda p: Work(
        bytes_moved=2 * matrix("x", p).end_bytes + p.columns * matrix("x", p).item_bytes,
        flops=4 * matrix("x", p).size,
    ),
    group=_rows.GROUP,
)
