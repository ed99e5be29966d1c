"""A measured figure, and the range that it should lie in."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    name: str
    measured: float
    low: float = 0
    high: float = float("inf")

    @property
    def met(self) -> bool:
        return self.low <= self.measured <= self.high


def report(targets: Sequence[Target]) -> int:
    """Print them all, and return the exit status."""
    for target in targets:
        outcome = "met" if target.met else "MISSED"
        print(f"{outcome:<6} {target.measured:9.3f}  {target.name} ({target.low:g} to {target.high:g})")
    return 0 if all(target.met for target in targets) else 1
