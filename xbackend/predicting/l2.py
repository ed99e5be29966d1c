"""A whole grid's traffic with DRAM, from the requests that a few of its blocks sent to L2.

Blocks run in the grid's order, and L2 holds what the most recent of them touched. So the misses of a block
are what it adds to the data of as many blocks before it as fit in L2.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xbackend.analysis.addresses.traffic import LINE_BYTES
from xbackend.model.arch import SECTOR_BYTES
from xbackend.predicting import l1
from xbackend.predicting.footprints import Footprint, Grid, Touches
from xbackend.simulating.arrays import Integers
from xbackend.simulating.machine.journal import Event

# Addresses outside every array are grouped by these high bits.
_REGION_SHIFT = 36
# A fetch that is alone in its stretch of DRAM costs about so many times its bytes.
_LONE_COST = 1.8
# The share of a block's stack that goes to DRAM, by a wave's stacks over what L2 keeps.
_STACKS_LOST = (0.6, 1.3), (0, 1)
# Of the blocks that want what another has just asked of DRAM, the share that still has to wait.
_JOINING = 0.6


class Traffic(NamedTuple):
    """For each place in the code, over the whole launch."""

    read_bytes: np.ndarray
    write_bytes: np.ndarray
    # The reads that wait for DRAM. Blocks that ask for the same bytes at once all do.
    awaited_bytes: np.ndarray
    # How far its traffic lies apart: 1 where each fetch is alone, and more for smaller lone pieces.
    scattered: np.ndarray
    # The share of its reads from L2 that other blocks of the same wave make too.
    in_common: np.ndarray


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
            touches = Touches(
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
        if each.is_written:
            written += missed
            # L2 must fetch the rest of a sector that is written in part.
            read += missed * (each.leaves_bytes and each.array not in arrays_read)
        else:
            read, asked, sharers = read + missed, asked + each.first, each.sharers(grid)
            joining += np.clip(missed * sharers, missed, np.maximum(missed, each.first)) - missed
            # Two blocks seldom ask at the very same moment.
            in_common += each.first * max(0.0, 1 - 2 / sharers)
    # Each block uses the local memory of the one before it, so only a wave's has to fit.
    local = requests[is_local]
    stacks = len(np.unique(local[:, l1.LINE])) * LINE_BYTES / len(played.blocks) * grid.wave
    spilled = l1.SECTORS_IN[local[:, l1.MASK]] * SECTOR_BYTES * played.repeats[is_local]
    lost = spilled * max(0.0, 1 - (capacity / (stacks or 1)) ** 2)
    # A block's first writes replace those of a whole wave ago, which L2 keeps less well than a loop's.
    is_write = local[:, l1.EVENT] == Event.LOCAL_WRITE
    whole_writes = spilled * is_write @ scales[local[:, l1.PLACE]]
    first_share = min(1.0, stacks / grid.wave * grid.blocks / (whole_writes or 1))
    lost = np.maximum(lost, spilled * is_write * first_share * np.interp(stacks / capacity, *_STACKS_LOST))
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
    footprint: Footprint, together: Integers, size: int, fetch_bytes: int, capacity: float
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


def _blocks_that_fit(footprints: Sequence[Footprint], grid: Grid, capacity: float) -> float:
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


def _misses(footprint: Footprint, grid: Grid, window: float) -> np.ndarray:
    """For each place, the bytes that pass between L2 and DRAM."""
    total, held = footprint.first.sum(), footprint.of_blocks(window, grid)
    if not total:
        return footprint.first
    slope = (footprint.of_blocks(1.01 * window, grid) - held) / (0.01 * window)
    missed = min(max(held + slope * (grid.blocks - window), footprint.distinct), total) / total
    by_place: np.ndarray = (footprint.first + footprint.again * (window < grid.wave)) * missed
    return by_place
