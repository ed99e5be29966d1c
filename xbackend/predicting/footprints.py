"""The bytes of an array that any number of blocks touch, from those that a few of them touched."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from xbackend.predicting import l1
from xbackend.simulating.arrays import Integers

# DRAM moves the bytes of one stretch of this size together.
_STRETCH_BYTES = 256
# Stores that name less than this share of their sectors' bytes leave gaps, and likewise in an array.
_COVERING = 0.8
# A block's addresses count as random if they lie at more distances from one another than this.
_REGULAR_GAPS = 16


@dataclass(frozen=True)
class Grid:
    blocks: int
    # The blocks on the whole GPU at once.
    wave: int
    arrays: Sequence[range]


@dataclass(frozen=True)
class Footprint:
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

    def sharers(self, grid: Grid) -> float:
        """How many blocks of a wave touch each of its bytes at about the same time."""
        if self.is_random or not self.first.any():
            return 1.0
        return float(self.first.sum() / grid.blocks * grid.wave / self.of_blocks(grid.wave, grid))


class Touches:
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
    ) -> Footprint:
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
        return Footprint(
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
