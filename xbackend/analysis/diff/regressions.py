"""When a loss of occupancy or of loads in flight is a regression, for `diff --check` and for snapshots."""

from collections.abc import Sequence
from typing import NamedTuple

from xbackend.analysis.addresses.in_flight import InFlight
from xbackend.model.arch import DEFAULT_TARGET
from xbackend.model.code.kernel import Kernel
from xbackend.model.code.occupancy import occupancy

_USUAL_BLOCKS = (128, 256, 512, 1024)
# Without a block's size, only a loss this large at half of the usual sizes counts.
_KEPT_SHARE = 0.75


class Footprint(NamedTuple):
    """What limits a kernel's occupancy. `threads` is 0 if its block is not known."""

    arch: str | None
    threads: int
    registers: int
    shared_bytes: int
    barriers: int

    @classmethod
    def of(cls, kernel: Kernel) -> "Footprint":
        used, threads = kernel.resources, kernel.occupancy.block_threads if kernel.occupancy else 0
        return cls(kernel.arch, threads, used.registers or 0, used.shared_bytes or 0, kernel.shape.barriers)

    def warps(self, threads: int) -> int:
        """How many warps fit a multiprocessor with blocks of this size."""
        fits = (
            occupancy(arch, threads, self.registers, self.shared_bytes, self.barriers)
            for arch in (self.arch, DEFAULT_TARGET)
        )
        return next(each.warps for each in fits if each)


def resident_warps(before: Footprint, after: Footprint) -> dict[int, tuple[int, int]]:
    """The warps that fit before and after, by block size: the known one, or else each usual one."""
    if threads := after.threads or before.threads:
        return {threads: (before.warps(before.threads or threads), after.warps(threads))}
    return {size: (before.warps(size), after.warps(size)) for size in _USUAL_BLOCKS if before.warps(size)}


def loses_occupancy(before: Footprint, after: Footprint) -> bool:
    pairs = resident_warps(before, after).values()
    if before.threads or after.threads:
        return any(now < then for then, now in pairs)
    return 2 * sum(now <= _KEPT_SHARE * then for then, now in pairs) >= len(pairs) > 0


def loses_overlap(before: Sequence[InFlight], after: Sequence[InFlight]) -> bool:
    """Whether less than half as many loads and bytes are in flight, in one loop or in the whole kernel."""
    loops = [[each for each in side if each.in_loop] for side in (before, after)]
    pairs = list(zip(*loops, strict=True)) if len(loops[0]) == len(loops[1]) else []
    pairs += [(max(own[0]), max(own[1])) for own in ((before, after), loops) if all(own)]
    return any(
        now.has_more and 2 * now.loads < then.loads and 2 * now.bytes < then.bytes for then, now in pairs
    )


def describe_in_flight(found: Sequence[InFlight]) -> str:
    parts = (f"{each.loads} ({each.bytes} bytes){' in a loop' if each.in_loop else ''}" for each in found)
    return ", ".join(parts) or "none"
