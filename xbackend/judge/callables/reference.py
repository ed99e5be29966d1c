"""What a user's reference gives on each set of values, and what it does with its inputs."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

from xbackend.errors import UsageError, WrongResult
from xbackend.judge.callables.comparison import ReferenceComparison, Terms
from xbackend.judge.callables.inputs import Inputs, Values
from xbackend.judge.callables.leeway import Leeway
from xbackend.judge.callables.results import Path, Results, is_gradient
from xbackend.judge.callables.subject import Subject
from xbackend.judge.callables.variations import LAST_RESORTS, OTHER_VALUES, nudged
from xbackend.judge.observer import Observed
from xbackend.judge.trial import GIVEN
from xbackend.model.runs.record import Check, Fault

# For a 16-bit type, that is one unit in the last place.
_NUDGE_OF_TOLERANCE = 0.25


class Reference:
    def __init__(self, source: Subject | Results, inputs: Inputs, terms: Terms, is_named: bool) -> None:
        """`is_named` says that the user chose it.

        Otherwise it is the first rival, and must repeat its result.
        """
        self.terms, self.is_named, self._inputs = terms, is_named, inputs
        self.subject = source if isinstance(source, Subject) else None
        self.first_call: Observed | None = None
        self.changed_storages: set[int] = set()
        # The inputs that it changes, each with the number of elements that it changes.
        self.changed_inputs: list[tuple[Any, int]] = []
        if isinstance(source, Subject):
            with inputs.loading({}):
                self.first_call, source = source.run()
                self.changed_storages = inputs.copy.changed()
                counts = (
                    (each, inputs.changed_elements(each)) for each in inputs.within(self.changed_storages)
                )
                self.changed_inputs = [(each, count) for each, count in counts if count]
        if not source or any(
            each.tensor.numel() and bool(each.tensor.isnan().all()) for each in source.values()
        ):
            raise UsageError(
                f"the result of {terms.reference_name} is all NaN or no tensor, "
                "so nothing can be checked against it"
            )
        self.given: Results = source
        # Integers count as read, since trying other indices could make the reference fault.
        self.read_inputs = [
            each for each in inputs.tensors if not (each.is_floating_point() and self.ignores(each))
        ]
        self._on_nudged: dict[tuple[str, float], Results] = {}
        self.values: dict[str, Values] = {GIVEN: {}}
        self._comparisons: dict[str, ReferenceComparison | None] = {GIVEN: self.comparison_with(source)}

    def ignores(self, tensor: Any) -> bool:
        """Whether this input only takes a result, or is scratch space."""
        return bool(
            self.subject and len(self._inputs.tensors) > 1 and self.subject.ignores(tensor, self.given)
        )

    @cached_property
    def _main_input(self) -> Any:
        """The type of the largest float input that it reads, or else of those that it holds; or None."""
        for tensors in (self.read_inputs, self.subject.held if self.subject else ()):
            if floats := [each for each in tensors if each.is_floating_point() or each.is_complex()]:
                return max(floats, key=lambda each: (each.numel(), -each.element_size())).dtype.to_real()
        return None

    def comparison_with(self, expected: Results) -> ReferenceComparison:
        usual = None if expected is self.given else self.comparison(GIVEN)
        return ReferenceComparison(expected, self.terms, self._main_input, self._inputs.copy.device, usual)

    def comparison(self, values: str) -> ReferenceComparison:
        comparison = self._comparisons[values]
        assert comparison is not None
        return comparison

    def results_on(self, values: Values) -> Results | None:
        """Its results on these values; None if it fails on them or gives a new NaN or infinity."""
        if self.subject is None or not values:
            return None
        with self._inputs.loading(values):
            results = self.subject.attempt()
        if not self.is_named:
            with self._inputs.loading({}):
                if (again := self.subject.attempt()) is None or not self.comparison(GIVEN).accepts(again):
                    raise WrongResult("a later call did not give its first result again", Fault.REPEAT)
        is_worse = results and any(
            _any_element(results, test) > _any_element(self.given, test) for test in _NOT_FINITE
        )
        return None if is_worse else results

    def other_values(self) -> Iterator[str]:
        """The names of the sets of values on which a stale result would be caught."""
        for changes in (OTHER_VALUES, LAST_RESORTS):
            for name, change in changes.items():
                if name not in self._comparisons:
                    self._prepare_comparison(name, self._inputs.changed_by(change, self.read_inputs))
                if self._comparisons[name]:
                    yield name
            if any(self._comparisons[name] for name in changes):
                return

    def _prepare_comparison(self, name: str, values: Values) -> None:
        expected = self.results_on(values)
        comparison = self.comparison_with(expected) if expected else None
        self._comparisons[name] = comparison if comparison and not comparison.accepts(self.given) else None
        self.values[name] = values if self._comparisons[name] else {}

    def check(self, results: Results, values: str) -> Check:
        comparison = self.comparison(values)
        try:
            return comparison.check(results)
        except WrongResult as error:
            if error.check != Fault.VALUES or self.subject is None or self.terms.rtol is not None:
                raise
        # The reference may be less exact than its type. Finding out overwrites the inputs, hence the copies.
        copies = {path: each.copy() for path, each in results.items()}
        tolerance = max(comparison.relative_tolerances(comparison.matched(copies), self._rounded_to).values())
        return comparison.check(copies, Leeway(self._rounded_to, self._nudged(values, tolerance)))

    @cached_property
    def _rounded_to(self) -> dict[Path, frozenset[Any]]:
        with self._inputs.loading({}):
            return self.subject.types_rounded_to() if self.subject else {}

    def _nudged(self, values: str, tolerance: float) -> Results:
        """Its results when all that it reads is off by a rounding error. Empty where they are of no use."""
        if not (self.subject and (self.terms.overall or any(map(is_gradient, self.given)))):
            return {}
        if (values, tolerance) not in self._on_nudged:
            tensors = self._inputs.in_the_copy([*self.read_inputs, *self.subject.held])
            change = partial(nudged, least_step=_NUDGE_OF_TOLERANCE * tolerance)
            results = self.results_on(self._inputs.changed_by(change, tensors, self.values[values])) or {}
            expected = self.comparison(values).expected
            self._on_nudged[values, tolerance] = {
                path: each
                for path, each in results.items()
                if path in expected and each.tensor.shape == expected[path].tensor.shape
            }
        return self._on_nudged[values, tolerance]


_NOT_FINITE: tuple[Callable[[Any], Any], ...] = (lambda each: each.isnan(), lambda each: each.isinf())


def _any_element(results: Results, test: Callable[[Any], Any]) -> bool:
    # torch cannot test 8-bit floats for infinity.
    tensors = (
        each.tensor.half() if each.tensor.element_size() == 1 else each.tensor for each in results.values()
    )
    return any(bool(test(each).any()) for each in tensors)
