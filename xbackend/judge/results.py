"""A callable's results against a reference's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from xbackend.errors import UsageError, WrongResult
from xbackend.judge.nested import leaves
from xbackend.judge.tensors import as_tensors
from xbackend.judge.verify import verify
from xbackend.model.record import Check
from xbackend.model.reference import Expected, Tolerance

# Units in the last place. Sums of thousands of terms in float32 or float64 lose more of them than
# 16-bit kernels do, which add in float32 and round once.
_ULPS = {8: 4096, 4: 256, 2: 4, 1: 1}
_SAMPLES, _MASK_SHARE = 1 << 16, 0.1
CHANGED_INPUT = "changed input"

# By the keys that lead to each; an input that was changed is under CHANGED_INPUT and its position.
Results = Mapping[tuple[Any, ...], Any]


def results_in(returned: Any, device: str) -> Results:
    found = {}
    for path, leaf in leaves(as_tensors(returned)):
        if torch.is_tensor(leaf) or isinstance(leaf, int | float):
            tensor = torch.as_tensor(leaf, dtype=torch.float64 if isinstance(leaf, float) else None).detach()
            tensor = tensor if tensor.layout is torch.strided else tensor.to_dense()
            found[path] = (torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor).to(
                device
            )
    return found


@dataclass(frozen=True)
class Reference:
    name: str
    results: Results
    tolerances: Mapping[tuple[Any, ...], Tolerance]

    @classmethod
    def of(
        cls, name: str, results: Results, inputs: Sequence[Any], atol: float | None, rtol: float | None
    ) -> "Reference":
        if not results or any(each.numel() and bool(each.isnan().all()) for each in results.values()):
            raise UsageError(
                f"the result of {name} is all NaN or no tensor, so nothing can be checked against it"
            )
        tolerances = {path: _tolerance(each, inputs, atol, rtol) for path, each in results.items()}
        return cls(name, {path: each.clone() for path, each in results.items()}, tolerances)

    def check(self, results: Results) -> Check:
        checks = []
        for path, result in self._paired(results).items():
            expected, tolerance = self.results[path], self.tolerances[path]
            name = "result" + f" {' '.join(map(str, path))}" * (len(self.results) > 1)
            if result.shape != expected.shape:
                raise WrongResult(
                    f"{name} has the shape {tuple(result.shape)}, and should have {tuple(expected.shape)}"
                )
            if bool((both := result.isnan() & expected.isnan()).any()):
                result, expected = result.masked_fill(both, 0), expected.masked_fill(both, 0)
            try:
                checks.append(verify({name: result}, [Expected(name, expected)], tolerance))
            except WrongResult as error:
                allowed = f"atol={tolerance.absolute:.2g}, rtol={tolerance.relative:.2g}"
                raise WrongResult(f"{error} (against {self.name}, with {allowed})") from None
        return max(checks, key=lambda check: check.max_abs_error)

    def _paired(self, results: Results) -> Results:
        """By key where both have keys, and by position otherwise. Other inputs may serve as scratch space."""
        changed_inputs = all(path[:1] == (CHANGED_INPUT,) for path in results)
        if results.keys() == self.results.keys() or (changed_inputs and results.keys() > self.results.keys()):
            return {path: results[path] for path in self.results}
        if len(results) != len(self.results):
            raise WrongResult(f"it has {len(results)} result(s), and {self.name} has {len(self.results)}")
        if all(
            any(isinstance(key, str) for path in side for key in path) for side in (results, self.results)
        ):
            raise WrongResult(f"its results are {_listed(results)}, and should be {_listed(self.results)}")
        return dict(zip(self.results, results.values(), strict=True))


def _listed(results: Results) -> str:
    return ", ".join(" ".join(map(str, path)) for path in results)


def _tolerance(expected: Any, inputs: Sequence[Any], atol: float | None, rtol: float | None) -> Tolerance:
    """One for all rivals, from the coarsest type among the inputs and the reference."""
    if not expected.is_floating_point():
        return Tolerance(atol or 0.0, rtol or 0.0)
    floats = (each for each in (*inputs, expected) if each.is_floating_point())
    bound = max(torch.finfo(each.dtype).eps * _ULPS[each.element_size()] for each in floats)
    relative = bound if rtol is None else rtol
    # Cancellation leaves small elements with the error of typical ones.
    return Tolerance(relative * _typical(expected) if atol is None else atol, relative)


def _typical(values: Any) -> float:
    """The median magnitude, without zeros and without a mask's fill value, either of which may be most."""
    flat = values.reshape(-1)
    if len(flat) > _SAMPLES:
        flat = flat[torch.randint(len(flat), (_SAMPLES,), generator=torch.Generator().manual_seed(0))]
    sizes = flat.double().abs().nan_to_num(nan=0.0, posinf=0.0)
    sizes = sizes[sizes > 0]
    distinct, positions, counts = sizes.unique(return_inverse=True, return_counts=True)
    varied = sizes[counts[positions] <= max(1, _MASK_SHARE * len(sizes))]
    return float(varied.median()) if len(varied) else float(distinct[0]) if len(distinct) else 0.0
