"""Softmax of each row: y = exp(x - max(x)) / sum(exp(x - max(x))). Some elements are minus infinity."""

from xbackend.suite import Probe, Work

from . import _rows
from ._rows import by_rows, matrix

PROBE = Probe(
    summary="softmax of each row: two reductions, then a result for each element",
    parameters=_rows.PARAMETERS,
    variants=_rows.VARIANTS,
    compiled=_rows.COMPILED,
    baselines=_rows.baselines("torch.softmax"),
    inputs=lambda p: (matrix("x", p),),
    outputs=lambda p: (matrix("y", p),),
    fill=_rows.fill_logits,
    reference=lambda p, t: by_rows(p, "y", lambda rows: t.x[rows].double().softmax(1)),
    tolerance=_rows.tolerance,
    intent=lambda p: _rows.INTENT,
    work=lambda p: Work(bytes_moved=2 * matrix("x", p).end_bytes, flops=5 * matrix("x", p).size),
    group=_rows.GROUP,
)
