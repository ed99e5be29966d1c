"""Where a launch's global atomics meet, from the requests of a few of its blocks."""

import math
from typing import NamedTuple

import numpy as np

from xbackend.predicting import l1
from xbackend.predicting.footprints import Grid
from xbackend.predicting.workload import SECTORS_A_LINE
from xbackend.simulating.arrays import Integers
from xbackend.simulating.machine.journal import Event

# Lines whose numbers differ only in these bits queue for one unit.
_WITHIN_A_UNIT = 0b101


class Contention(NamedTuple):
    """For each place in the code, its passes in the whole launch: at L2's busiest unit, and on one sector."""

    at_a_unit: np.ndarray
    on_a_sector: np.ndarray


def contention_of(played: l1.Played, scales: np.ndarray, grid: Grid) -> Contention:
    is_atomic = played.requests[:, l1.EVENT] == Event.ATOMIC
    atomics, repeats = played.requests[is_atomic], played.repeats[is_atomic]
    if not len(atomics):
        return Contention(np.zeros(len(scales)), np.zeros(len(scales)))
    lines, places, blocks = atomics[:, l1.LINE], atomics[:, l1.PLACE], played.blocks[atomics[:, l1.BLOCK]]
    passes = atomics[:, l1.ATOMICS] * repeats
    rows, sectors = np.nonzero(atomics[:, l1.MASK, None] >> np.arange(SECTORS_A_LINE) & 1)
    # Only a request's sum is known, so each sector gets the mean.
    each_sector = (passes / l1.SECTORS_IN[atomics[:, l1.MASK]])[rows]
    return Contention(
        _at_the_busiest(lines & ~_WITHIN_A_UNIT, places, blocks, passes, scales, grid),
        _at_the_busiest(
            SECTORS_A_LINE * lines[rows] + sectors, places[rows], blocks[rows], each_sector, scales, grid
        ),
    )


def _at_the_busiest(
    keys: Integers, places: Integers, blocks: Integers, passes: np.ndarray, scales: np.ndarray, grid: Grid
) -> np.ndarray:
    """Blocks that were not seen visit a spot as often as the seen ones do, but for its first visitor."""
    spots, seen = np.unique(keys, return_inverse=True)[1], len(np.unique(blocks))
    visitors = np.bincount(np.unique(spots * (blocks.max() + 1) + blocks) // (blocks.max() + 1))
    others = (visitors - 1) / visitors * seen / (seen - 1) if seen > 1 else np.ones(len(visitors))
    whole = passes * (1 + (scales[places] - 1) * others[spots])
    is_there = spots == (busiest := np.bincount(spots, whole).argmax())
    by_place: np.ndarray = np.bincount(places[is_there], whole[is_there], len(scales))
    if (count := visitors[busiest]) < 2:
        return by_place
    # Where only one stretch of the grid visits it, other spots take their turns before and after.
    stretch = np.ptp(blocks[is_there]) * (count + 1) / (count - 1)
    at_once = visitors.sum() / seen * math.hypot(1, grid.wave / stretch)
    turns = min(grid.blocks / stretch, passes @ scales[places] / at_once / by_place.sum())
    by_place *= max(1.0, turns)
    return by_place
