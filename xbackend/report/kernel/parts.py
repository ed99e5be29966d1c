"""Each kernel's part in the time of the program or the call that launches it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from xbackend.model.code.kernel import Kernel, LaunchFacts
from xbackend.model.runs.record import Record

_ALL_TIME, _KNOWN_TIME = "all the kernels' time", "the time that is known"


@dataclass(frozen=True)
class KernelPart:
    """A kernel under its name, with its time and that of all the kernels. Both are 0 if it has none."""

    name: str
    kernel: Kernel
    time_us: float = 0
    whole_us: float = 0
    # What `whole_us` is, in words.
    whole: str = _ALL_TIME


def program_parts(names: Iterable[str], kernels: Sequence[Kernel]) -> list[KernelPart]:
    """Kernels that no program launched, such as a file's or an autotuner's, have no times here."""
    times = [each.total_us or _predicted_us(each) * _as_largest_launches(each) for each in kernels]
    return _parts(names, kernels, times, sum(times))


def rival_parts(name: str, record: Record) -> list[KernelPart]:
    """The kernels of one call, without the candidates that are predicted to lose."""
    kernels, predicted = record.contenders, record.predicted
    times = [
        sum(each.time_us for each in record.launches if each.code_sha256 == kernel.code_sha256)
        for kernel in kernels
    ]
    whole_us = sum(each.time_us for each in record.launches)
    if predicted and not (record.timing or record.candidates):
        once = list(map(_predicted_us, kernels))
        # A record does not say how often each kernel was launched, but the sum shows if it was once.
        if math.isclose(sum(once) + predicted.estimated_us, predicted.time_us, rel_tol=0.01):
            times, whole_us = once, sum(once) + predicted.estimated_us
    return _parts([name] * len(kernels), kernels, times, whole_us)


def _parts(
    names: Iterable[str], kernels: Sequence[Kernel], times: list[float], whole_us: float
) -> list[KernelPart]:
    rows, whole = zip(names, kernels, times, strict=True), _ALL_TIME if all(times) else _KNOWN_TIME
    return [
        KernelPart(name, kernel, own_us, whole_us if own_us else 0, whole) for name, kernel, own_us in rows
    ]


def _predicted_us(kernel: Kernel) -> float:
    return kernel.predicted.time_us if kernel.predicted else 0


def _as_largest_launches(kernel: Kernel) -> float:
    """Only its largest launch is predicted, so the others count by their threads."""
    largest = max(map(_threads, kernel.launches), default=0)
    return sum(each.count * _threads(each) for each in kernel.launches) / largest if largest else 0


def _threads(launch: LaunchFacts) -> int:
    return math.prod((*launch.grid, *launch.block))
