"""Whether rivals that are right on the given values are also right on larger and on shifted ones."""

from collections.abc import Iterator, Mapping

from xbackend.errors import WrongResult
from xbackend.judge.callables.comparison import ReferenceComparison
from xbackend.judge.callables.inputs import Inputs
from xbackend.judge.callables.reference import Reference
from xbackend.judge.callables.results import Results
from xbackend.judge.callables.subject import Subject
from xbackend.judge.callables.variations import EXTREMES, is_signed, nudged

# This takes four more calls of the reference, which must not dominate a comparison's time.
_SLOWEST_REFERENCE_SECONDS = 0.1
# A stable algorithm errs by no more than so many units in the last place of its inputs would cause.
_INPUT_ULPS = 32


def tried_on_extremes(
    reference: Reference, inputs: Inputs, rivals: Mapping[int, Subject], may_fault: bool
) -> Iterator[tuple[int, str, bool]]:
    """Yield a rival's number, a kind of extreme values, and whether the rival is right on them.

    Unless `may_fault`, inputs without both signs stay as they are: a kernel might assert their range or index
    by them.
    """
    if reference.subject is None or reference.subject.seconds > _SLOWEST_REFERENCE_SECONDS:
        return
    tensors = [each for each in reference.read_inputs if each.numel() and (may_fault or is_signed(each))]
    for name, change in EXTREMES.items():
        values = inputs.changed_by(change, tensors)
        try:
            if not (expected := reference.results_on(values)):
                continue
            comparison = reference.comparison_with(expected)
            if not (moved := reference.results_on(inputs.changed_by(nudged, tensors, values))):
                continue
            sensitivity = comparison.distances(comparison.matched(moved))[1]
        except WrongResult:
            continue
        for number, rival in rivals.items():
            with inputs.loading(values):
                results = rival.attempt()
            yield number, name, results is not None and _is_near(results, comparison, sensitivity)


def _is_near(results: Results, comparison: ReferenceComparison, sensitivity: float) -> bool:
    try:
        matched = comparison.matched(results)
    except WrongResult:
        return False
    tolerance = max(comparison.relative_tolerances(matched, {}).values())
    distance = comparison.distances(matched)[1]
    return distance < float("inf") and distance <= tolerance + _INPUT_ULPS * sensitivity
