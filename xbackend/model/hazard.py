"""A known way to lose speed or to mismeasure, found in a kernel."""

from dataclasses import dataclass

from xbackend.model.verdict import Site


@dataclass(frozen=True)
class Hazard:
    rule: str
    message: str
    # For the kernel's own frontend, or for each of them if that is not known.
    remedy: str
    # How many instructions show it, and the first few of them.
    count: int
    sites: tuple[Site, ...]
    # Higher is worse, within one rule: a conflict's ways, or the sectors moved for each that is used.
    # 0 where the rule has no measure.
    severity: float = 0
