"""Attention that is written out as two products and a softmax."""

import math
from collections.abc import Iterator, Sequence

from xbackend.analysis.steps.findings.base import StepFacts, time_of
from xbackend.analysis.steps.kinds import FUSIBLE, Kind, stem_of
from xbackend.analysis.steps.pace import HostChange
from xbackend.analysis.steps.products import Product, attention
from xbackend.analysis.steps.tensors import tensor_at, tensors_in
from xbackend.analysis.steps.timed_calls import TimedCall
from xbackend.analysis.steps.usual_times import usual_us
from xbackend.analysis.steps.work import product_work
from xbackend.model.card import Card
from xbackend.model.steps.profile import StepFinding
from xbackend.model.steps.timeline import TensorFacts
from xbackend.model.words import time_text

# For each kind of softmax, the products on each side of it.
_PRODUCTS = {"_softmax": 1, "_safe_softmax": 1, "_softmax_backward_data": 2}
# How many calls may lie between the softmax and its products.
_REACH = 16
# The share of its time that attention keeps, where shapes or a card are missing.
_KEPT_WHEN_FUSED = 0.3


def unfused_attention(facts: StepFacts) -> Iterator[StepFinding]:
    calls = facts.calls
    own: list[TimedCall] = []
    saves_us = 0.0
    for position, softmax in enumerate(calls):
        if not (wanted := _products_beside(softmax)):
            continue
        scores = _scores_of(softmax)
        before = _side(calls[max(0, position - _REACH) : position][::-1], scores, wanted)
        after = _side(calls[position + 1 : position + 1 + _REACH], scores, wanted)
        if not (before and after):
            continue
        parts = [each for each in (*before[::-1], softmax, *after) if each not in facts.claimed]
        if not parts:
            continue
        fused_us = _fused_us(parts, scores, wanted > 1, facts.card)
        if fused_us < time_of(parts):
            facts.claimed.update(parts)
            own += parts
            saves_us += time_of(parts) - fused_us
    if own:
        slowest = max(filter(_products_beside, own), key=lambda e: e.time_us)
        scores = _scores_of(slowest)
        sizes = f"{'x'.join(map(str, scores.shape))} " if scores else ""
        yield facts.finding(
            "unfused-attention",
            own,
            saves_us,
            f"{time_text(time_of(own))} go to attention in separate kernels, which pass its {sizes}scores "
            "through memory",
            'call F.scaled_dot_product_attention; for a Hugging Face model, attn_implementation="sdpa". If '
            "you call it already, its type, mask or head size rules out the fused kernels",
            host=HostChange(sum(bool(_products_beside(each)) for each in own) * 2 / len(own)),
        )


def _is_generated(each: TimedCall) -> bool:
    return each.call.name.startswith("triton_") and "_fused" in each.call.name


def _products_beside(each: TimedCall) -> int:
    """0 unless it is a softmax. A kernel of Inductor's is named after the operations in it."""
    name = each.call.name
    if not _is_generated(each):
        return _PRODUCTS.get(stem_of(name), 0)
    if "softmax" not in name or "log_softmax" in name or name.startswith("triton_tem"):
        return 0
    return 2 if "softmax_backward" in name else 1


def _scores_of(softmax: TimedCall) -> TensorFacts | None:
    """A generated kernel's arguments do not tell, since they may be padded or reshaped."""
    return None if _is_generated(softmax) else tensor_at(softmax.call, 0)


def _side(calls: Sequence[TimedCall], scores: TensorFacts | None, wanted: int) -> list[TimedCall]:
    """The calls on the scores, out to the products that make or use them. Empty without such a product."""
    found: list[TimedCall] = []
    products = reached = 0
    for each in calls:
        touches = scores is None or _touches(each, scores)
        if each.kind is Kind.PRODUCT and touches and (scores or "bmm" in each.call.name):
            found.append(each)
            products, reached = products + 1, len(found)
        elif each.kind not in FUSIBLE and not _is_generated(each):
            break
        elif touches:
            found.append(each)
        if products == wanted:
            break
    return found[:reached]


def _touches(each: TimedCall, scores: TensorFacts) -> bool:
    if product := each.work.product if each.work else None:
        return _head_width(product, scores) is not None
    return any(tensor.elements == scores.elements for tensor in tensors_in(each.call.inputs))


def _head_width(product: Product, scores: TensorFacts) -> int | None:
    """A product with the scores as its result or a factor has their two sizes, and this third one."""
    sizes = [product.rows, product.columns, product.depth]
    if len(scores.shape) < 3 or product.batch != math.prod(scores.shape[:-2]):
        return None
    for size in scores.shape[-2:]:
        if size not in sizes:
            return None
        sizes.remove(size)
    return sizes[0]


def _fused_us(
    parts: Sequence[TimedCall], scores: TensorFacts | None, is_backward: bool, card: Card | None
) -> float:
    product = next((each.work.product for each in parts if each.work and each.work.product), None)
    if not (card and scores and product):
        return _KEPT_WHEN_FUSED * time_of(parts)
    width = _head_width(product, scores) or 0
    query, key = (TensorFacts(product.dtype, (product.batch, size, width)) for size in scores.shape[-2:])
    return usual_us(product_work(Kind.ATTENTION, attention(query, key, key, False, is_backward), False), card)
