"""How far rounding may take a right result beyond the default tolerance. Used only after a miss."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from xbackend.judge.callables.results import Path, Results
from xbackend.judge.verify import distances
from xbackend.suite.probe import Tolerance

_OUTLIER_SHARE, _OUTLIER_TOLERANCES = 0.005, 4
# With a larger rtol, the allowance for outliers would let zero pass for any value.
_COARSEST_WITH_OUTLIERS = 2.0**-5
# Beyond this many typical magnitudes, a value is taken for a mask's.
_LARGEST_ROW_SCALE = 1000
# A gradient that a nudge of the inputs changes by this share is zero but for rounding.
_NOISE_SHARE = 0.5
_NUDGES = 2


@dataclass(frozen=True)
class Leeway:
    """How inexact the reference itself is, as further calls of it showed."""

    # For each result, the 16-bit types that the reference rounded to on the way.
    rounded_to: Mapping[Path, Collection[Any]] = field(default_factory=dict)
    # Its results on inputs that were moved by a rounding error.
    nudged: Results = field(default_factory=dict)


def rounding_outliers(result: Any, expected: Any, tolerance: Tolerance) -> int | None:
    """How many elements miss the tolerance, if they are few and near; else None.

    Near means within a few tolerances, or within the tolerance at the scale of their own row: the first
    rows of causal attention are far larger than the typical one, and so are their errors.
    """
    if not 0 < tolerance.relative <= _COARSEST_WITH_OUTLIERS or not expected.is_floating_point():
        return None
    ours, theirs = result.double(), expected.double()
    error = torch.where(ours == theirs, 0.0, (ours - theirs).abs())
    magnitude = theirs.abs().nan_to_num(nan=0.0, posinf=0.0)
    allowed = tolerance.absolute + tolerance.relative * magnitude
    if (count := int((~(error <= allowed)).sum())) > _OUTLIER_SHARE * error.numel():
        return None
    by_row = tolerance.relative * (
        magnitude + _row_scales(magnitude, tolerance.absolute / tolerance.relative)
    )
    return count if bool((error <= torch.maximum(_OUTLIER_TOLERANCES * allowed, by_row)).all()) else None


def _row_scales(magnitude: Any, typical: float) -> Any:
    """Each row's median, or a neighbour's if that is larger, since a whole row may cancel to zero."""
    is_value = (magnitude > 0) & (magnitude <= _LARGEST_ROW_SCALE * typical)
    scales = own = magnitude.where(is_value, math.nan).nanmedian(-1, keepdim=True).values.nan_to_num(0.0)
    for axis in range(magnitude.ndim - 1):
        scales = torch.maximum(scales, torch.maximum(own.roll(1, axis), own.roll(-1, axis)))
    return scales


def is_noise(expected: Any, nudged: Any) -> bool:
    """Whether a gradient is zero but for rounding, as that of a bias before a norm is."""
    return not expected.any() or distances([(nudged, expected)])[1] > _NOISE_SHARE


def is_within_a_nudge(result: Any, expected: Any, nudged: Any) -> bool:
    """Whether a gradient errs no more than rounding the inputs makes the reference's err, as at a ReLU."""
    ours, theirs = distances([(result, expected)]), distances([(nudged, expected)])
    return all(error <= _NUDGES * moved < math.inf for error, moved in zip(ours, theirs, strict=True))
