"""A user's callables on copies of their inputs, checked against their reference."""

import math
from collections.abc import Callable
from typing import Any

import torch

from xbackend.backends.inductor import private
from xbackend.backends.inductor.eager import bytes_of
from xbackend.errors import UsageError, WrongResult
from xbackend.measure.timer import Rival
from xbackend.measure.verify import verify
from xbackend.model.record import Check, Work
from xbackend.model.reference import Expected, Tolerance
from xbackend.runner.failures import blaming_user
from xbackend.runner.messages import CompareJob
from xbackend.runner.tensors import Copy, as_tensors

_SEED = 20240
# Units in the last place. Sums of thousands of terms in float32 or float64 lose more of them than
# 16-bit kernels do, which add in float32 and round once.
_ULPS = {8: 4096, 4: 256, 2: 4, 1: 1}

Announce = Callable[[bool], None]


class CallableBench:
    def __init__(self, job: CompareJob, contents: Any, device: str = "cuda") -> None:
        self._job, self._device = job, device
        self._synchronize = torch.get_device_module(device).synchronize
        self._copy = Copy(contents, device)
        self._callables, self._inputs, reference = self._copy.value
        self._tensors = list({id(each): each for each in private.tensors_in(self._inputs)}.values())
        with blaming_user():
            self._expected = [each.clone() for each in self._reference_results(reference)]
            self.work = Work(bytes_moved=self._bytes_needed(reference))
        if any(each.numel() and bool(each.isnan().all()) for each in self._expected):
            raise UsageError("the reference's result is all NaN, so nothing can be checked against it")
        self._tolerances = list(map(self._tolerance, self._expected))

    def _reference_results(self, reference: Any) -> list[Any]:
        if not callable(reference):
            return self._as_results(reference)
        self._copy.restore(self._copy.changed())
        try:
            return self._results(reference)
        except WrongResult as error:
            raise UsageError(f"the reference {error}") from None

    def _results(self, function: Callable[..., Any]) -> list[Any]:
        """What it returned, or else the inputs that it changed."""
        torch.manual_seed(_SEED)
        returned = function(*self._inputs)
        self._synchronize()
        if results := self._as_results(returned):
            return results
        changed = self._copy.changed()
        if results := [each.detach() for each in self._tensors if private.storage_of(each) in changed]:
            return results
        raise WrongResult("returned no tensor and changed no input; return the result")

    def _as_results(self, returned: Any) -> list[Any]:
        leaves = private.get("tree_leaves")(as_tensors(returned))
        wanted = [each for each in leaves if torch.is_tensor(each) or isinstance(each, int | float)]
        tensors = (
            torch.tensor(each, dtype=torch.float64) if isinstance(each, float) else torch.as_tensor(each)
            for each in wanted
        )
        return [
            (torch.view_as_real(each) if each.is_complex() else each).detach().to(self._device)
            for each in tensors
        ]

    def _bytes_needed(self, reference: Any) -> int:
        """Each input once, and each result once."""
        floats = [each for each in self._tensors if each.is_floating_point()]
        can_ask = callable(reference) and len(self._tensors) > 1
        unread = {id(each) for each in floats if can_ask and self._is_unread(each, reference)}
        # The reference may answer in a wider type than the rivals.
        widest = max((each.element_size() for each in floats), default=8)
        written = (
            each.numel() * min(each.element_size(), widest) if each.is_floating_point() else bytes_of(each)
            for each in self._expected
        )
        return sum(bytes_of(each) for each in self._tensors if id(each) not in unread) + sum(written)

    def _is_unread(self, tensor: Any, reference: Callable[..., Any]) -> bool:
        """An input that only takes a result: other values in it change nothing."""
        self._copy.restore(self._copy.changed())
        try:
            tensor.detach().fill_(0.5)
            results = self._results(reference)
        except Exception:
            return False
        return len(results) == len(self._expected) and all(map(torch.equal, results, self._expected))

    def _tolerance(self, expected: Any) -> Tolerance:
        """One for all rivals, from the coarsest type among the inputs and the reference."""
        if not expected.is_floating_point():
            return Tolerance(self._job.atol or 0.0, self._job.rtol or 0.0)
        floats = (each for each in (*self._tensors, expected) if each.is_floating_point())
        bound = max(torch.finfo(each.dtype).eps * _ULPS[each.element_size()] for each in floats)
        relative = bound if self._job.rtol is None else self._job.rtol
        # Cancellation leaves small elements with the error of typical ones.
        magnitudes = expected.double().abs().nan_to_num(nan=0.0, posinf=0.0)
        typical = float(magnitudes.mean()) if expected.numel() else 0.0
        absolute = relative * typical if self._job.atol is None else self._job.atol
        return Tolerance(absolute if math.isfinite(absolute) else 0.0, relative)

    def verify(self, cell: int, announce: Announce) -> tuple[Rival, Check]:
        function = self._callables[self._job.cells[cell][1]]
        self._copy.restore(self._copy.changed())
        # The first call may compile and autotune, and an autotuner runs an in-place kernel many times.
        sizes = [each.untyped_storage().nbytes() for each in self._results(function)]
        changed = self._copy.changed()
        self._copy.restore(changed)
        self._poison_free_memory(sizes)
        announce(True)
        results = self._results(function)
        announce(False)
        return Rival(lambda: function(*self._inputs), lambda: self._copy.restore(changed)), self._check(
            results
        )

    def _poison_free_memory(self, sizes: list[int]) -> None:
        """torch.empty would otherwise hand a kernel that writes nothing some earlier, right answer."""
        blocks = [torch.full((size,), 0xFF, dtype=torch.uint8, device=self._device) for size in sizes * 3]
        blocks.clear()

    def _check(self, results: list[Any]) -> Check:
        if len(results) != len(self._expected):
            raise WrongResult(f"it has {len(results)} result(s), and the reference has {len(self._expected)}")
        checks = []
        for number, (result, expected) in enumerate(zip(results, self._expected, strict=True)):
            name = f"result {number + 1}" if len(results) > 1 else "result"
            if result.shape != expected.shape:
                raise WrongResult(
                    f"{name} has the shape {tuple(result.shape)}, and should have {tuple(expected.shape)}"
                )
            if bool((both := result.isnan() & expected.isnan()).any()):
                result, expected = result.masked_fill(both, 0), expected.masked_fill(both, 0)
            tolerance = self._tolerances[number]
            try:
                checks.append(verify({name: result}, [Expected(name, expected)], tolerance))
            except WrongResult as error:
                allowed = f"atol={tolerance.absolute:.2g}, rtol={tolerance.relative:.2g}"
                raise WrongResult(f"{error} (against {self._job.reference_name}, with {allowed})") from None
        return max(checks, key=lambda check: check.max_abs_error)

    def metrics(self, cell: int, announce: Announce) -> dict[str, float]:
        return {}
