"""Cross entropy of each row of logits, with its gradient.

loss = -log(softmax(x)[label]), and y = softmax(x) - one_hot(label).
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from xbackend.suite import Expected, Named, Probe, Tensor, Tolerance, Work

from . import _rows
from ._rows import by_rows, matrix, row_count


def _fill(p: Named, t: Named) -> None:
    _rows.fill_logits(p, t)
    t.labels.random_(p.columns)
    # Labels at the ragged ends, and none under the mask.
    t.labels[0::8] = 0
    t.labels[1::4] = p.columns - 1


def _gradient(x: Any, labels: Any) -> Any:
    return x.softmax(1).scatter_add(1, labels[:, None], x.new_full((len(x), 1), -1))


def _reference(p: Named, t: Named) -> Iterator[Expected]:
    for rows in _rows.row_slices(p):
        yield Expected("loss", -t.x[rows].double().log_softmax(1).gather(1, t.labels[rows, None]), rows.start)
    yield from by_rows(p, "y", lambda rows: _gradient(t.x[rows].double(), t.labels[rows]))


def _copied(p: Named, t: Named) -> Iterator[Expected]:
    yield from _rows.unchanged(p, t)
    yield Expected("loss", t.labels.new_zeros(row_count(p)))


def _tolerance(p: Named) -> Tolerance:
    # In a short row, the label's probability may be so near 1 that both results cancel.
    return replace(_rows.tolerance(p), absolute=2**-16 / p.columns)


PROBE = Probe(
    summary="cross entropy of each row of logits, and its gradient, in one call",
    parameters=_rows.PARAMETERS,
    variants=_rows.VARIANTS,
    compiled=_rows.COMPILED,
    baselines=_rows.baselines("torch.nn.functional.cross_entropy, and autograd", _copied),
    inputs=lambda p: (matrix("x", p), Tensor("labels", "int64", (row_count(p),))),
    outputs=lambda p: (Tensor("loss", "float32", (row_count(p),)), matrix("y", p)),
    fill=_fill,
    reference=_reference,
    tolerance=_tolerance,
    intent=lambda p: _rows.INTENT,
    work=lambda p: Work(
        bytes_moved=2 * matrix("x", p).end_bytes + 12 * row_count(p), flops=5 * matrix("x", p).size
    ),
    group=_rows.GROUP,
)
