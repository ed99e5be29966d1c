"""What the warps of a few blocks did, in order. A launch's time is predicted from this."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from xbackend.simulating.arrays import WARP, Integers, Lanes

NO_ADDRESS = -1
# The rows, and the rows with addresses, that a journal may hold.
_MOST_ROWS, _MOST_ACCESSES = 1_500_000, 120_000
_FEWEST_BLOCKS = 2
# The most instructions for each warp of a block that only finds that it has nothing to do.
_IDLE_INSTRUCTIONS = 64
# Each warp's local memory gets a place of its own, above every array.
_LOCAL_BASE, LOCAL_SPAN = 1 << 56, 1 << 30


class Event(IntEnum):
    """What a row tells. Its `value` is a run's end, an access's bytes for each lane, a barrier, or the
    number of constants that the lanes read.
    """

    RUN, READ, WRITE, ATOMIC, LOCAL_READ, LOCAL_WRITE, SIGNAL, WAIT, CONSTANT = range(9)


class Repeat(NamedTuple):
    """The entries from `second` up to `end` repeated those from `first` on, and did so `times` more."""

    first: int
    second: int
    end: int
    times: int


@dataclass(frozen=True)
class Trace:
    """A row for each thing that a warp did. The rows of one entry happened together."""

    # Each block's number in the grid, and the share of the grid that it stands for.
    blocks: Integers
    weights: np.ndarray
    entry: Integers
    event: Integers
    # An index into `blocks`, and the warp's number in its block.
    block: Integers
    warp: Integers
    place: Integers
    value: Integers
    # For an access, the row of `addresses` with its lanes.
    access: Integers
    addresses: Integers
    repeats: tuple[Repeat, ...]

    @cached_property
    def is_idle(self) -> Lanes:
        """For each block, whether it ended at once and wrote nothing, as past the end of the data."""
        works = np.isin(self.event, (Event.WRITE, Event.ATOMIC))
        for each in self.repeats:
            works[slice(*np.searchsorted(self.entry, (each.second, each.end)))] = True
        lengths = (self.value - self.place) * (self.event == Event.RUN)
        work, instructions = (np.bincount(self.block, each, len(self.blocks)) for each in (works, lengths))
        is_idle: Lanes = (work == 0) & (instructions <= _IDLE_INSTRUCTIONS * (self.warp.max(initial=0) + 1))
        return is_idle


class _Entry(NamedTuple):
    event: Event
    place: int
    slots: Integers
    value: Integers | int
    addresses: Integers | None


class Journal:
    """It follows the given blocks of a batch. Where they do too much, it follows fewer, and then stops."""

    def __init__(
        self, warps: int, warps_per_block: int, followed: Integers, numbers: Integers, weights: np.ndarray
    ) -> None:
        self._warps_per_block, self._followed = warps_per_block, followed
        self._numbers, self._weights = numbers, weights
        self._is_followed = np.isin(np.arange(warps) // warps_per_block, followed)
        self._entries: list[_Entry] = []
        self._repeats: list[Repeat] = []
        self._rows = self._accesses = 0

    def __len__(self) -> int:
        return len(self._entries)

    def note(self, event: Event, place: int, warps: Integers, value: Integers | int) -> None:
        """`value` is the same for all of these warps, or has an element for each."""
        if (own := self._is_followed[warps]).any():
            self._add(_Entry(event, place, warps[own], value if isinstance(value, int) else value[own], None))

    def access(
        self, event: Event, place: int, warps: Integers, addresses: Integers, lanes: Lanes, size: int
    ) -> None:
        own = np.flatnonzero(self._is_followed[warps])
        if not len(own := own[lanes[own].any(axis=1)]):
            return
        at = addresses[own]
        if event in (Event.LOCAL_READ, Event.LOCAL_WRITE):
            # The lanes' words are interleaved.
            size = max(size, 4)
            offsets = (at & LOCAL_SPAN // WARP - size) * WARP + np.arange(WARP) * size
            at = _LOCAL_BASE + warps[own, None] * LOCAL_SPAN + offsets
        self._accesses += len(own)
        self._add(_Entry(event, place, warps[own], size, np.where(lanes[own], at, NO_ADDRESS)))

    def repeat(self, first: int, second: int, count: int) -> None:
        if second < len(self):
            self._repeats.append(Repeat(first, second, len(self), count))

    def _add(self, entry: _Entry) -> None:
        self._entries.append(entry)
        self._rows += len(entry.slots)
        if self._rows > _MOST_ROWS or self._accesses > _MOST_ACCESSES:
            self._follow_fewer()

    def _follow_fewer(self) -> None:
        if len(self._followed) <= _FEWEST_BLOCKS:
            self._is_followed[:] = False
            return
        kept = np.sort(np.argsort(-self._weights, kind="stable")[::2])
        self._weights = self._weights[kept] * self._weights.sum() / self._weights[kept].sum()
        self._followed, self._numbers = self._followed[kept], self._numbers[kept]
        self._is_followed &= np.isin(
            np.arange(len(self._is_followed)) // self._warps_per_block, self._followed
        )
        self._entries = [_only(each, self._is_followed[each.slots]) for each in self._entries]
        self._rows = sum(len(each.slots) for each in self._entries)
        self._accesses = sum(len(each.slots) for each in self._entries if each.addresses is not None)

    def trace(self) -> Trace:
        entries, none = self._entries, np.zeros(0, np.int64)
        sizes = [len(each.slots) for each in entries]
        block, warp = np.divmod(
            np.concatenate([none, *(each.slots for each in entries)]), self._warps_per_block
        )
        events, places, values, has_addresses = (
            np.array(column, np.int64).repeat(sizes)
            for column in (
                [each.event for each in entries],
                [each.place for each in entries],
                [each.value if isinstance(each.value, int) else 0 for each in entries],
                [each.addresses is not None for each in entries],
            )
        )
        for each, end in zip(entries, np.cumsum(sizes).tolist(), strict=True):
            if not isinstance(each.value, int):
                values[end - len(each.slots) : end] = each.value
        addresses = [each.addresses for each in entries if each.addresses is not None]
        return Trace(
            blocks=self._numbers,
            weights=self._weights,
            entry=np.arange(len(entries)).repeat(sizes),
            event=events,
            block=np.searchsorted(self._followed, block),
            warp=warp,
            place=places,
            value=values,
            access=np.cumsum(has_addresses) - 1,
            addresses=np.concatenate([none.reshape(0, WARP), *addresses]),
            repeats=tuple(self._repeats),
        )


def _only(entry: _Entry, rows: Lanes) -> _Entry:
    return entry._replace(
        slots=entry.slots[rows],
        value=entry.value if isinstance(entry.value, int) else entry.value[rows],
        addresses=None if entry.addresses is None else entry.addresses[rows],
    )
