"""Find the set-up and the repeated stretch in a sequence of calls that has no other marks."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise, takewhile

from xbackend.analysis.steps.tensors import tensors_in
from xbackend.model.steps.timeline import Call, TensorFacts, Value
from xbackend.recording.log import MarkedCall

_FEWEST_REPEATS = 3
_FILLS = ("fill_", "zero_", "normal_", "uniform_", "random_", "bernoulli_")


def set_up_length(calls: Sequence[MarkedCall]) -> int:
    """How many calls at the start only build, move or fill tensors and modules."""
    first_forward = next((index for index, each in enumerate(calls) if each.call.caller.modules), len(calls))
    length = max((index + 1 for index in range(first_forward) if calls[index].is_setting_up), default=0)
    while length < first_forward and _only_makes(calls[length].call):
        length += 1
    return length


def repeated_stretch(calls: Sequence[MarkedCall]) -> list[int]:
    """The bounds of the repeats of the stretch that covers most calls, or nothing if none covers half."""
    set_up, numbers = set_up_length(calls), dict[Hashable, int]()
    sequence = [numbers.setdefault(_identity(each.call), len(numbers)) for each in calls]
    positions: dict[int, list[int]] = defaultdict(list)
    for position, number in enumerate(sequence):
        positions[number].append(position)
    best: list[int] = []
    for starts in (run for own in positions.values() for run in _even_runs(own)):
        bounds = [*starts, starts[-1] + starts[1] - starts[0]]
        if bounds[-1] <= set_up or _length(bounds) <= _length(best):
            continue
        stretch = sequence[bounds[0] : bounds[1]]
        alike = takewhile(stretch.__eq__, (sequence[start:end] for start, end in pairwise(bounds)))
        bounds = bounds[: len(list(alike)) + 1]
        if (
            len(bounds) > _FEWEST_REPEATS
            and _length(bounds) > _length(best)
            and _reuses_its_data(calls, bounds)
        ):
            best = bounds
    return best if 2 * _length(best) >= len(calls) - set_up else []


def _length(bounds: Sequence[int]) -> int:
    return bounds[-1] - bounds[0] if bounds else 0


def _even_runs(starts: list[int]) -> Iterator[list[int]]:
    """The runs of positions that are equally far apart."""
    run = starts[:2]
    for previous, start in pairwise(starts[1:]):
        if start - previous != run[1] - run[0]:
            yield run
            run = [previous]
        run.append(start)
    if len(run) > 1:
        yield run


def _reuses_its_data(calls: Sequence[MarkedCall], bounds: list[int]) -> bool:
    """Whether two repeats read mostly the same older tensors. The layers of one pass have each their own."""
    older, second, third = (
        {
            tensor.storage
            for each in calls[start:end]
            for tensor in _on_gpu(each.call.inputs, each.call.outputs)
        }
        for start, end in ((0, bounds[0]), *pairwise(bounds[1:4]))
    )
    return 2 * len(older & second & third) > len(older & second) or not older & second


def _identity(call: Call) -> Hashable:
    return call.name, call.caller, tuple(each.shape for each in _on_gpu(call.inputs))


def _only_makes(call: Call) -> bool:
    return call.name.endswith(_FILLS) or not _on_gpu(call.inputs)


def _on_gpu(*values: Value) -> list[TensorFacts]:
    return [each for each in tensors_in(values) if not each.is_on_host]
