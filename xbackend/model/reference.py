"""What a probe expects its outputs to hold."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Expected:
    """The float64 or exact `values` of an output, from its flat index `start` on."""

    output: str
    values: Any
    start: int = 0


@dataclass(frozen=True)
class Tolerance:
    """Each element must be within `absolute + relative * |expected|`. The default is exact."""

    absolute: float = 0.0
    relative: float = 0.0
