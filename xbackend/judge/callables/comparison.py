"""Compare a callable's results with the reference's, for one set of input values."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch

from xbackend.errors import WrongResult
from xbackend.judge.callables import precision
from xbackend.judge.callables.leeway import Leeway, is_noise, is_within_a_nudge, rounding_outliers
from xbackend.judge.callables.results import (
    Path,
    Result,
    Results,
    is_changed_input,
    is_gradient,
    name_of,
    paired,
)
from xbackend.judge.tensors import type_name
from xbackend.judge.verify import distances, verify
from xbackend.model.runs.record import Check, Fault
from xbackend.suite.probe import Expected, Tolerance

# In a whole program roundings add up, and a branch or a maximum may fall the other way.
_OVERALL_TOLERANCES, _OVERALL_LEAST, _OVERALL_NUDGES = 8, 0.01, 2
_SENSITIVITY_WORTH_A_REMARK = 0.1


@dataclass(frozen=True)
class Terms:
    """How results are to be compared."""

    reference_name: str
    atol: float | None = None
    rtol: float | None = None
    # Whether the reference is one of the rivals too.
    is_rival: bool = False
    # Compare all results together, by their relative L2 distance, and not element by element.
    overall: bool = False


class ReferenceComparison:
    def __init__(
        self,
        expected: Results,
        terms: Terms,
        main_input: Any,
        device: str,
        usual: "ReferenceComparison | None" = None,
    ) -> None:
        """`main_input` is the largest float input's dtype. `usual` is the comparison for the given values."""
        self.expected, self._terms, self._main_input, self._device = expected, terms, main_input, device
        self._usual = usual
        self._typical: dict[Path, float] = {}

    def due_types(self, path: Path) -> tuple[Any, ...]:
        """The dtypes that a result may have. Empty, so unchecked, for a Python number or a gradient."""
        if (answered := self.expected[path].dtype) is None or is_gradient(path):
            return ()
        real = precision.due_types(answered.to_real(), self._main_input, self._terms.is_rival, self._device)
        return tuple(each.to_complex() for each in real) if answered.is_complex else real

    def matched(self, results: Results) -> Results:
        """The results under the reference's paths. Raises unless their shapes and types are right."""
        own_paths = paired(results, self.expected, self._terms.reference_name)
        for path, own in own_paths.items():
            self._check_form(path, results[own], () if is_changed_input(own) else self.due_types(path))
        return {path: results[own] for path, own in own_paths.items()}

    def _check_form(self, path: Path, result: Result, types: tuple[Any, ...]) -> None:
        name, expected = name_of(path, self.expected), self.expected[path]
        if result.kind not in (torch.Tensor, expected.kind):
            raise WrongResult(f"{name} is a {result.kind.__name__}, and should be a plain tensor", Fault.TYPE)
        if (shape := tuple(result.tensor.shape)) != (due := tuple(expected.tensor.shape)):
            raise WrongResult(f"{name} has the shape {shape}, and should have {due}", Fault.TYPE)
        if result.dtype and types and result.dtype not in types:
            raise WrongResult(
                f"{name} is {type_name(result.dtype)}, and should be {type_name(types[0])}", Fault.TYPE
            )

    def accepts(self, results: Results) -> bool:
        try:
            self.check(results)
        except WrongResult:
            return False
        return True

    def check(self, results: Results, leeway: Leeway | None = None) -> Check:
        results, leeway = self.matched(results), leeway or Leeway()
        relative = self.relative_tolerances(results, leeway.rounded_to)
        if self._terms.overall:
            return self._check_overall(results, max(relative.values()), leeway.nudged)
        checks = [
            self._check_elements(path, each.tensor, relative[path], leeway.nudged)
            for path, each in results.items()
        ]
        remarks = tuple(remark for check in checks for remark in check.remarks)
        return replace(max(checks, key=lambda check: check.max_abs_error), remarks=remarks)

    def relative_tolerances(
        self, results: Results, rounded_to: Mapping[Path, Collection[Any]]
    ) -> dict[Path, float]:
        """The rtol of each result. `results` must come from `matched`."""
        return {path: self._relative_tolerance(path, results, rounded_to.get(path, ())) for path in results}

    def _relative_tolerance(self, path: Path, results: Results, rounded_to: Collection[Any]) -> float:
        if self._terms.rtol is not None or not self.expected[path].tensor.is_floating_point():
            return self._terms.rtol or 0.0
        # A gradient has passed through the types of the results.
        passed = [each for key, each in results.items() if is_gradient(path) and not is_gradient(key)]
        own = (
            each.tensor.dtype if each.dtype else self._main_input
            for each in (results[path], self.expected[path], *passed)
        )
        types = (torch.float64, *own, *rounded_to, precision.autocast_type(self._device))
        return precision.relative_tolerance(types, self._main_input)

    def _absolute_tolerance(self, path: Path, relative: float) -> float:
        """The atol of a result.

        It scales with the typical element, whose error cancellation leaves in small ones.
        """
        if self._terms.atol is not None or not self.expected[path].tensor.is_floating_point():
            return self._terms.atol or 0.0
        if path not in self._typical:
            self._typical[path] = precision.typical_magnitude(self.expected[path].tensor)
        usual = self._usual._absolute_tolerance(path, relative) if self._usual else 0.0
        return max(usual, relative * self._typical[path])

    def _check_elements(self, path: Path, result: Any, relative: float, nudged: Results) -> Check:
        name, expected = name_of(path, self.expected), self.expected[path].tensor
        absolute = self._absolute_tolerance(path, relative)
        moved = nudged[path].tensor if is_gradient(path) and path in nudged else None
        if moved is not None and is_noise(expected, moved):
            gradients = (
                each.tensor for key, each in self.expected.items() if is_gradient(key) and each.tensor.numel()
            )
            absolute = max(absolute, relative * max(float(each.abs().max()) for each in gradients))
            expected, moved = torch.zeros_like(expected), None
        if result.is_floating_point() and result.element_size() == 1:
            result, expected = result.float(), expected.double()
        if bool((both := result.isnan() & expected.isnan()).any()):
            result, expected = result.masked_fill(both, 0), expected.masked_fill(both, 0)
        tolerance = Tolerance(absolute, relative)
        try:
            return verify({name: result}, [Expected(name, expected)], tolerance)
        except WrongResult as error:
            is_default = self._terms.atol is None and self._terms.rtol is None
            if is_default and (remark := _rounding_remark(name, result, expected, tolerance, moved)):
                return Check(*distances([(result, expected)]), absolute, relative, (remark,))
            allowed = f"atol={absolute:.2g}, rtol={relative:.2g}"
            raise WrongResult(f"{error} (against {self._terms.reference_name}, with {allowed})") from None

    def distances(self, results: Results) -> tuple[float, float]:
        """The largest error and the relative L2 error over all of these matched results."""
        return distances([(each.tensor, self.expected[path].tensor) for path, each in results.items()])

    def _check_overall(self, results: Results, relative: float, nudged: Results) -> Check:
        worst, distance = self.distances(results)
        sensitivity = self.distances(nudged)[1]
        allowed = max(_OVERALL_TOLERANCES * relative, _OVERALL_LEAST, _OVERALL_NUDGES * sensitivity)
        if not distance <= allowed:
            raise WrongResult(
                f"its results differ from those of {self._terms.reference_name} by {distance:.2g} "
                f"in relative L2, where {allowed:.2g} is allowed"
            )
        remark = f"rounding the inputs moves the results by {sensitivity:.0%}, so their check proves little"
        return Check(
            worst, distance, 0.0, allowed, (remark,) if sensitivity > _SENSITIVITY_WORTH_A_REMARK else ()
        )


def _rounding_remark(name: str, result: Any, expected: Any, tolerance: Tolerance, nudged: Any | None) -> str:
    """A remark if rounding explains why a result misses the default tolerance; else nothing."""
    if rounding_outliers(result, expected, tolerance):
        return f"a few elements of {name} miss the tolerance, by no more than rounding explains"
    if nudged is not None and is_within_a_nudge(result, expected, nudged):
        return f"{name} misses the tolerance, as the reference's does when its inputs are rounded"
    return ""
