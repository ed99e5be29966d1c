"""A kernel with the sizes and configurations that it is launched in."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from random import Random
from types import ModuleType
from typing import Any

STREAMING, STENCIL, REDUCTION, ATOMICS, FP64, MATMUL, ATTENTION = (
    "streaming", "stencil", "reduction", "atomics", "fp64", "matmul", "attention",
)  # fmt: skip
THOUSAND, MILLION = 1 << 10, 1 << 20
_RIVALS = 3
# Where sizes are drawn between a family's smallest and largest, and the factor for a long launch.
_RANGES, _LONGER = ((0, 0.6), (0.7, 1)), 1.8

# Given a size, it yields one launch for each configuration, good and bad. All do the same job.
Configurations = Callable[[int, Random], Iterable[Any]]


@dataclass(frozen=True)
class Family:
    kind: str
    smallest: int
    largest: int
    first_arch: int
    configurations: Configurations

    @property
    def longer(self) -> list[int]:
        """Only products take many milliseconds with arrays that a small machine can hold."""
        return [round(_LONGER * self.largest)] if self.kind in (MATMUL, ATTENTION) else []

    def draw(self, seed: int) -> Iterator[list[Any]]:
        """A few configurations of a small problem, of a large one, and for products of a longer one."""
        random = Random(f"{seed} {self.configurations.__name__}")
        sizes = (
            self.smallest * math.pow(self.largest / self.smallest, random.uniform(*each)) for each in _RANGES
        )
        for size in chain(map(round, sizes), self.longer):
            launches = list(self.configurations(size, random))
            yield random.sample(launches, min(_RIVALS, len(launches)))


def family(
    kind: str, smallest: int, largest: int, first_arch: int = 80
) -> Callable[[Configurations], Family]:
    return lambda configurations: Family(kind, smallest, largest, first_arch, configurations)


def families_in(module: ModuleType) -> list[Family]:
    return [each for each in vars(module).values() if isinstance(each, Family)]


def whole(size: float, unit: int) -> int:
    """The multiple of `unit` below this size, and at least one unit."""
    return max(1, int(size) // unit) * unit


def plane(size: int, random: Random, unit: int = 1) -> tuple[int, int]:
    """A width and a height with about so many elements."""
    width = whole(math.sqrt(size) * random.uniform(0.7, 1.6), unit)
    return width, whole(size / width, unit)


def product_shape(side: int, random: Random, unit: int) -> tuple[int, int, int]:
    m, n, k = (whole(side * random.uniform(0.7, 1.4), unit) for _ in range(3))
    return m, n, k
