"""A whole grid's traffic with DRAM, from the requests that a few of its blocks sent to L2.

Blocks run in the grid's order, and L2 holds what the most recent of them touched. So the misses of a block
are what it adds to the data of as many blocks before it as fit in L2.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xbackend.analysis.addresses.traffic import LINE_BYTES
from xbackend.model.arch import SECTOR_BYTES
from xbackend.predicting import l1
from xbackend.simulating.arrays import Integers
from xbackend.simulating.machine.journal import Event

# Addresses outside every array are grouped by these high bits.
_REGION_SHIFT = 36
# DRAM moves the bytes of one stretch of this size together. A lone fetch costs about so many times its bytes.
_STRETCH_BYTES, _LONE_COST = 256, 1.8
# Of the blocks that want what another has just asked of DRAM, the share that still has to wait.
_JOINING = 0.6
# Stores that name less than this share of their sectors' bytes leave gaps, which L2 must fetch.
_COVERING = 0.8
# A block's addresses count as random if they lie at more distances from one another than this.
_REGULAR_GAPS = 16


class Traffic(NamedTuple):
    """For each place in the code, over the whole launch."""

    read_bytes: np.ndarray
    write_bytes: np.ndarray
    # The reads that wait for DRAM. Blocks that ask for the same bytes at once all do.
    awaited_bytes: np.ndarray
    # How far those lie apart: 1 where each fetch is alone, and more for lone pieces that are smaller.
    scattered: np.ndarray
    # The share of its reads from L2 that other blocks of the same wave make too.
    in_common: np.ndarray


@dataclass(frozen=True)
class Grid:
    blocks: int
    # The blocks on the whole GPU at once.
    wave: int
    arrays: Sequence[range]


@dataclass(frozen=True)
class _Footprint:
    """The bytes of one array that blocks touch in one direction."""

    # For each place: the bytes that blocks touch for the first time, and again after L2 may have lost them.
    first: np.ndarray
    again: np.ndarray
    distinct: float
    # From a block's lowest address to its highest, and how far that moves with each block.
    reach: float
    step: float
    is_random: bool
    is_written: bool
    # Whether the whole grid leaves gaps: inside its sectors, and between them.
    leaves_bytes: bool
    is_sparse: bool
    array: int

    def of_blocks(self, count: float, grid: Grid) -> float:
        """The distinct bytes of so many consecutive blocks. Less than a wave means a part of its time."""
        if count < grid.wave and not self.is_random:
            return self.of_blocks(grid.wave, grid) * count / grid.wave
        apart = self.first.sum() / grid.blocks * count
        # As if each block drew its bytes by chance, but for the whole grid reaching them all.
        draws = self.first.sum() / self.distinct
        by_chance = self.distinct * np.expm1(-apart / self.distinct) / np.expm1(-draws)
        return float(min(apart, by_chance, self.reach + self.step * count))


def dram_traffic(
    played: l1.Played, scales: np.ndarray, grid: Grid, capacity: float, fetch_bytes: int
) -> Traffic:
    """`scales` has, for each place, its requests in the whole launch over those that were played."""
    requests, none = played.requests, np.zeros(len(scales))
    events = requests[:, l1.EVENT]
    is_local = events >= Event.LOCAL_READ
    footprints, lone, pieces = [], none.copy(), none.copy()
    for is_written, chosen, size in (
        (False, ~is_local & (events != Event.WRITE), fetch_bytes),
        (True, ~is_local & (events != Event.READ), SECTOR_BYTES),
    ):
        rows, addresses = _pieces(requests, np.flatnonzero(chosen), size)
        arrays = _array_of(addresses, grid.arrays)
        for array in np.unique(arrays):
            own = rows[arrays == array]
            touches = _Touches(
                requests[own, l1.PLACE], requests[own, l1.BLOCK], addresses[arrays == array], size
            )
            footprints.append(
                each := touches.footprint(played, own, scales, grid, capacity, array, is_written)
            )
            apart = _how_far_apart(each, touches.together, size, fetch_bytes, capacity)
            lone += np.bincount(touches.places, apart * touches.is_first, len(scales))
            pieces += np.bincount(touches.places, touches.is_first, len(scales))
    read, written, joining, in_common, asked = (none.copy() for _ in range(5))
    arrays_read = {each.array for each in footprints if not each.is_written}
    window = _blocks_that_fit(footprints, grid, capacity)
    for each in footprints:
        missed = _misses(each, grid, window)
        (written if each.is_written else read)[:] += missed
        read += missed * (each.leaves_bytes and each.array not in arrays_read)
        if not each.is_written and (total := each.first.sum()):
            sharers = (
                1 if each.is_random else total / grid.blocks * grid.wave / each.of_blocks(grid.wave, grid)
            )
            joining += np.clip(missed * sharers, missed, np.maximum(missed, each.first)) - missed
            # Two blocks seldom ask at the very same moment.
            in_common, asked = in_common + each.first * max(0.0, 1 - 2 / sharers), asked + each.first
    # Each block uses the local memory of the one before it, so only a wave's has to fit.
    local = requests[is_local]
    stacks = len(np.unique(local[:, l1.LINE])) * LINE_BYTES / len(played.blocks) * grid.wave
    spilled = l1.SECTORS_IN[local[:, l1.MASK]] * SECTOR_BYTES * played.repeats[is_local]
    lost = spilled * max(0.0, 1 - (capacity / (stacks or 1)) ** 2)
    for event, traffic in ((Event.LOCAL_READ, read), (Event.LOCAL_WRITE, written)):
        traffic += np.bincount(local[:, l1.PLACE], lost * (local[:, l1.EVENT] == event), len(scales)) * scales
    return Traffic(
        read,
        written,
        read + _JOINING * joining,
        lone / np.maximum(pieces, 1),
        in_common / np.maximum(asked, 1),
    )


def _how_far_apart(
    footprint: _Footprint, together: Integers, size: int, fetch_bytes: int, capacity: float
) -> np.ndarray:
    """For each piece. `together` has the bytes that its block touches in its stretch."""
    apart: np.ndarray = np.maximum(0, _LONE_COST * fetch_bytes / together - 1) / (_LONE_COST - 1)
    if footprint.is_sparse or (footprint.is_random and footprint.distinct > capacity):
        return apart
    # Other blocks fill the gaps of a dense array before it leaves L2.
    return np.asarray(apart * (together == size) * (not footprint.is_written))


def _pieces(requests: Integers, rows: Integers, size: int) -> tuple[Integers, Integers]:
    """The row and the address of each piece of this size that these requests touch."""
    sectors = size // SECTOR_BYTES
    masks = (1 << sectors) - 1 << np.arange(0, 4, sectors)
    at, piece = np.nonzero(requests[rows, l1.MASK, None] & masks)
    return rows[at], requests[rows[at], l1.LINE] * LINE_BYTES + piece * size


def _array_of(addresses: Integers, arrays: Sequence[range]) -> Integers:
    """An index into `arrays`, or a negative number for each region outside them."""
    starts = np.array([each.start & -LINE_BYTES for each in arrays], np.int64)
    stops = np.array([*(each.stop for each in arrays), 0], np.int64)
    index = np.searchsorted(starts, addresses, side="right") - 1
    return np.where(addresses < stops[index], index, -1 - (addresses >> _REGION_SHIFT))


class _Touches:
    """The pieces of one array, sorted by address, then by block, then by time."""

    def __init__(self, places: Integers, blocks: Integers, addresses: Integers, size: int) -> None:
        self._order = np.argsort((addresses - addresses.min()) * (blocks.max() + 1) + blocks, kind="stable")
        self.places, self._blocks, self._addresses = (
            each[self._order] for each in (places, blocks, addresses)
        )
        self._size = size
        self._is_new = np.diff(self._addresses, prepend=-1) != 0
        self.is_first = self._is_new | (np.diff(self._blocks, prepend=-1) != 0)
        keys = self._addresses // _STRETCH_BYTES * (blocks.max() + 1) + self._blocks
        _, near, counts = np.unique(keys[self.is_first], return_inverse=True, return_counts=True)
        # The bytes that each piece's block touches in its stretch.
        self.together = np.full(len(places), _STRETCH_BYTES)
        self.together[self.is_first] = counts[near] * size

    def footprint(
        self,
        played: l1.Played,
        rows: Integers,
        scales: np.ndarray,
        grid: Grid,
        capacity: float,
        array: int,
        is_written: bool,
    ) -> _Footprint:
        """`rows` has the request of each piece, in the order in which they were given."""
        rows, limit = rows[self._order], len(grid.arrays[array]) if array >= 0 else np.inf
        is_lost = ~self.is_first & (np.diff(played.clock[rows], prepend=0) * grid.wave > capacity)
        first, again = (
            np.bincount(self.places, each * played.repeats[rows], len(scales)) * scales * self._size
            for each in (self.is_first, is_lost)
        )
        reach, drift, step = self._extent(played.blocks)
        gaps = np.diff(self._addresses[self._blocks == self._blocks[0]])
        is_random = len(np.unique(gaps)) > _REGULAR_GAPS
        touching = grid.blocks * played.weights[np.unique(self._blocks)].sum() / played.weights.sum()
        sharers = np.bincount(np.cumsum(self._is_new)[self.is_first] - 1)
        share = _distinct_share(sharers, len(np.unique(self._blocks)), touching, is_random)
        distinct = max(self._size, min(first.sum() * share, reach + drift * (touching - 1), limit))
        gaps_left = (
            is_written and _named_bytes(played, rows, scales) < _COVERING * distinct,
            distinct < _COVERING * limit,
        )
        return _Footprint(
            first, again, distinct, reach, max(drift, step), is_random, is_written, *gaps_left, array
        )

    def _extent(self, numbers: Integers) -> tuple[float, float, float]:
        """A block's reach, and how far that moves with each block: over the grid, and mostly between two."""
        lowest, highest = np.full(len(numbers), np.inf), np.full(len(numbers), -np.inf)
        offsets = (self._addresses - self._addresses[0]).astype(np.float64)
        np.minimum.at(lowest, self._blocks, offsets)
        np.maximum.at(highest, self._blocks, offsets + self._size)
        present = np.isfinite(lowest)
        lowest, highest, numbers = lowest[present], highest[present], numbers[present]
        reach = float(np.mean(highest - lowest))
        if not (span := np.ptp(numbers)):
            return reach, reach, reach
        steps = np.abs(np.diff(lowest)) / np.maximum(1, np.abs(np.diff(numbers)))
        return reach, (highest.max() - reach) / span, float(np.median(steps))


def _named_bytes(played: l1.Played, rows: Integers, scales: np.ndarray) -> float:
    """The bytes that the launch's lanes name in these requests, which are listed once for each sector."""
    filled, masks, places = (played.requests[rows, each] for each in (l1.FILLED, l1.MASK, l1.PLACE))
    return float(filled / l1.SECTORS_IN[masks] * played.repeats[rows] @ scales[places])


def _distinct_share(sharers: Integers, seen: int, blocks: float, is_random: bool) -> float:
    """The grid's distinct pieces, over the sum of its blocks' own.

    `sharers` has, for each piece, how many of the `seen` blocks touched it. Each other block adds as
    many as one of these had to itself; at random addresses ever fewer, by Chao's estimate of unseen species.
    """
    once, twice, more = np.sum(sharers == 1), np.sum(sharers == 2), max(0.0, blocks - seen)
    added = once * more / seen
    if is_random and twice and once:
        unseen = (seen - 1) / seen * once**2 / (2 * twice)
        added = -unseen * np.expm1(more * np.log1p(-once / (seen * unseen + once)))
    return float((len(sharers) + added) / (sharers.sum() * (seen + more) / seen))


def _blocks_that_fit(footprints: Sequence[_Footprint], grid: Grid, capacity: float) -> float:
    low, high = 0.0, float(grid.blocks)
    if sum(each.distinct for each in footprints) <= capacity:
        return high
    for _ in range(30):
        middle = (low + high) / 2
        if sum(each.of_blocks(middle, grid) for each in footprints) > capacity:
            high = middle
        else:
            low = middle
    return high


def _misses(footprint: _Footprint, grid: Grid, window: float) -> np.ndarray:
    """For each place, the bytes that pass between L2 and DRAM."""
    total, held = footprint.first.sum(), footprint.of_blocks(window, grid)
    if not total:
        return footprint.first
    slope = (footprint.of_blocks(1.01 * window, grid) - held) / (0.01 * window)
    missed = min(max(held + slope * (grid.blocks - window), footprint.distinct), total) / total
    by_place: np.ndarray = (footprint.first + footprint.again * (window < grid.wave)) * missed
    return by_place
