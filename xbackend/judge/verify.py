"""Check outputs against the reference, in a way that NaN, zeros and unwritten elements cannot pass."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import torch

from xbackend.errors import UsageError, WrongResult, unknown_choice
from xbackend.model.runs.record import Check
from xbackend.suite.probe import Expected, Tolerance


def verify(outputs: Mapping[str, Any], reference: Iterable[Expected], tolerance: Tolerance) -> Check:
    covered = dict.fromkeys(outputs, 0)
    nonzero_expected: set[str] = set()
    nonzero_found: set[str] = set()
    passed_by_zeros = {name for name, output in outputs.items() if output.numel()}
    worst = error_squares = reference_squares = 0.0
    wrong, first_fault = 0, ""
    for piece in reference:
        actual, expected = _aligned(outputs, piece, covered)
        if not len(actual):
            continue
        if bool(expected.to(actual.dtype).any()):
            nonzero_expected.add(piece.output)
        if bool(actual.any()):
            nonzero_found.add(piece.output)
        error = _distance(actual, expected)
        magnitude = expected.double().abs().nan_to_num(nan=0.0, posinf=0.0)
        allowed = tolerance.absolute + tolerance.relative * magnitude
        if piece.output in passed_by_zeros and bool((expected.double().abs() > allowed).any()):
            passed_by_zeros.remove(piece.output)
        # Written this way round, NaN fails.
        faults = ~(error <= allowed)
        if count := int(faults.sum()):
            wrong += count
            first_fault = first_fault or _describe(piece, actual, expected, int(faults.byte().argmax()))
        else:
            worst = max(worst, float(error.max()))
            error_squares += float(error.square().sum())
            reference_squares += float(magnitude.square().sum())
    for name, output in outputs.items():
        if covered[name] != output.numel():
            raise UsageError(
                f"the reference covers {covered[name]} of the {output.numel()} elements of {name}"
            )
    if zeros := sorted(nonzero_expected - nonzero_found):
        raise WrongResult(f"{zeros[0]} is all zero, and the reference is not")
    if wrong:
        raise WrongResult(f"{wrong} of {sum(covered.values())} elements are wrong; {first_fault}")
    relative = math.sqrt(error_squares / reference_squares) if 0 < reference_squares < math.inf else 0.0
    remarks = (
        f"zeros are within the tolerance of {name}, so its check proves nothing"
        for name in sorted(passed_by_zeros)
    )
    return Check(worst, relative, tolerance.absolute, tolerance.relative, tuple(remarks))


def distances(pairs: Iterable[tuple[Any, Any]]) -> tuple[float, float]:
    """The largest error and the relative L2 error, over pairs of a result and what is expected of it.

    Both are infinite where only one side is NaN or infinite. Integers count by the share that differs.
    """
    worst = error_squares = squares = unequal_share = 0.0
    for result, expected in (pair for pair in pairs if pair[0].numel()):
        ours, theirs = result.double(), expected.double()
        error = _distance(ours, theirs).masked_fill(ours.isnan() & theirs.isnan(), 0)
        error = error.nan_to_num(nan=math.inf, posinf=math.inf)
        worst = max(worst, float(error.max()))
        if expected.is_floating_point():
            error_squares += float(error.square().sum())
            squares += float(theirs.nan_to_num(0.0, 0.0, 0.0).square().sum())
        else:
            unequal_share = max(unequal_share, float((result != expected).double().mean()))
    return worst, max(unequal_share, math.sqrt(error_squares / (squares or 1.0)))


def _aligned(outputs: Mapping[str, Any], piece: Expected, covered: dict[str, int]) -> tuple[Any, Any]:
    if piece.output not in outputs:
        raise unknown_choice("output in the reference", piece.output, outputs)
    output = outputs[piece.output].reshape(-1)
    expected = torch.as_tensor(piece.values, device=output.device).reshape(-1)
    if piece.start != covered[piece.output] or piece.start + len(expected) > len(output):
        raise UsageError(f"the reference's pieces of {piece.output} must follow each other and fit inside it")
    covered[piece.output] += len(expected)
    return output[piece.start : piece.start + len(expected)], expected


def _distance(actual: Any, expected: Any) -> Any:
    if not (actual.is_floating_point() or expected.is_floating_point()):
        # float64 would round away a small difference between large integers.
        return (actual.long() - expected.long()).double().abs()
    actual, expected = actual.double(), expected.double()
    return torch.where(actual == expected, 0.0, (actual - expected).abs())


def _describe(piece: Expected, actual: Any, expected: Any, index: int) -> str:
    untouched = bool((actual[index : index + 1].view(torch.uint8) == 0xFF).all())
    found = "was never written" if untouched else f"is {actual[index].item():.9g}"
    return f"{piece.output}[{piece.start + index}] {found}, and should be {expected[index].item():.9g}"
