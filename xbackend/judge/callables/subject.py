"""One of a user's callables on the shared inputs, whether rival or reference."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import torch

from xbackend.errors import WrongResult
from xbackend.judge.callables import precision
from xbackend.judge.callables.gradients import WithBackward
from xbackend.judge.callables.inputs import Inputs, distinct_tensors
from xbackend.judge.callables.results import CHANGED_INPUT, Path, Results, results_in
from xbackend.judge.guards import checksum
from xbackend.judge.observer import Observed, Observer
from xbackend.judge.tensors import held_by

_SEED = 20240


class Subject:
    def __init__(self, function: Callable[..., Any], inputs: Inputs, observer: Observer) -> None:
        self.function, self._inputs, self._observer = function, inputs, observer
        self.forward = function.function if isinstance(function, WithBackward) else function
        # The time of its quickest call so far.
        self.seconds = math.inf
        self._changed_positions: list[int] = []

    @cached_property
    def held(self) -> list[Any]:
        """The tensors that it reaches through closures, globals and modules."""
        return distinct_tensors(held_by(self.forward))

    def prepare(self) -> None:
        """Reset the random seed and the incoming gradients, so that every call gets the same."""
        torch.default_generator.manual_seed(_SEED)
        if self._observer.device == "cuda":
            torch.cuda.manual_seed(_SEED)
        if isinstance(self.function, WithBackward):
            self.function.backward.reset()

    def call(self) -> object:
        return self.function(*self._inputs.args)

    def results(self, returned: object, args: Sequence[Any] | None = None) -> Results:
        """What it returned, or else the inputs that its first call changed."""
        if results := results_in(returned, self._observer.device):
            return results
        tensors = self._inputs.tensors if args is None else distinct_tensors(args)
        if not self._changed_positions:
            self._changed_positions = [n for n, each in enumerate(tensors, 1) if self._inputs.differs(each)]
        if not self._changed_positions:
            raise WrongResult(
                "returned no tensor and changed no input; return the result, or clear the output first"
            )
        return results_in(
            {CHANGED_INPUT: {n: tensors[n - 1] for n in self._changed_positions}}, self._observer.device
        )

    def run(self) -> tuple[Observed, Results]:
        """Call it on the values that are loaded, and return the observed call and copies of its results."""
        self.prepare()
        observed = self._observer.observe(self.call)
        self.seconds = min(self.seconds, observed.seconds)
        results = {path: each.copy() for path, each in self.results(observed.returned).items()}
        return Observed(None, observed.launched, observed.seconds), results

    def attempt(self) -> Results | None:
        """Its results on the values that are loaded, or None if it raises."""
        try:
            return self.run()[1]
        except Exception:
            # A GPU fault must not be swallowed, and synchronizing raises it again.
            self._observer.synchronize()
            return None

    def ignores(self, tensor: Any, usual: Results) -> bool:
        """Whether its results are the `usual` ones whatever this input holds."""

        def overwritten(old: Any) -> Any:
            # 0 and 1 are the likeliest integers to be valid.
            return torch.full_like(old, 0.5 if old.is_floating_point() else not old.any())

        with self._inputs.loading(values := self._inputs.changed_by(overwritten, [tensor])):
            results = self.attempt() if values else None
        return results is not None and fingerprint(results) == fingerprint(usual)

    def types_rounded_to(self) -> dict[Path, frozenset[Any]]:
        def tensors() -> dict[Path, Any]:
            return {path: each.tensor for path, each in self.results(self.call()).items()}

        self.prepare()
        try:
            return precision.types_rounded_to(tensors)
        except Exception:
            self._observer.synchronize()
            return {}


def fingerprint(results: Results) -> tuple[object, ...]:
    """A key that is equal for results that are equal in every bit."""
    forms = [(path, each.dtype, each.tensor.shape, each.kind) for path, each in results.items()]
    is_plain = all(each.kind is torch.Tensor for each in results.values())
    return *forms, checksum([each.tensor for each in results.values()]) if is_plain else object()
