"""Plays a trace's accesses against one multiprocessor's L1 cache."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from xbackend.analysis.addresses.traffic import BANKS, LINE_BYTES
from xbackend.model.arch import SECTOR_BYTES
from xbackend.predicting.unrolling import DEEPEST, Unrolled, unrolled
from xbackend.simulating.arrays import WARP, Integers, compiled, inlined
from xbackend.simulating.machine.journal import LOCAL_SPAN, Event, Trace

_RUN, _WRITE, _ATOMIC, _LOCAL_READ, _LOCAL_WRITE = map(
    int, (Event.RUN, Event.WRITE, Event.ATOMIC, Event.LOCAL_READ, Event.LOCAL_WRITE)
)
_SECTOR_SHIFT, _WAYS = 5, 8
# About the sectors that are played for a whole launch, and the most lines in one request.
_BUDGET, _MOST_LINES = 1_000_000, 32 * 18
_HASH = -0x61C8864680B583EB
# The share of a store's lines that join those of the store before it, by their number. It is less after a
# load, and for less than a word.
_JOINED, _AFTER_A_LOAD = np.interp(np.arange(_MOST_LINES + 1), (8, 12, 32), (0.75, 0.35, 0.05)), 0.4
# By the mask of a line's sectors.
SECTORS_IN = np.array([mask.bit_count() for mask in range(16)])
# A line of one request. For each sector: the bytes that lanes name, and the most lanes on one word.
_LINE = np.dtype([("number", np.int64), ("mask", np.int64), ("filled", np.int64, 4), ("passes", np.int64, 4)])
# For each sector that is on its way: the place in the code by which it has come.
_WAY = np.dtype(
    [*((name, np.int64) for name in ("number", "mask", "last_use", "last_fetch")), ("due", np.int64, 4)]
)
# For each place in the code: whether it bypasses L1, and the first place that waits for its result.
ACCESS = np.dtype([("bypasses", np.bool_), ("due", np.int64)])

# The columns of the sums for each instruction.
(
    EXECUTIONS, SECTORS, PASSES, LINES, REQUESTS, READ_SECTORS, WRITE_SECTORS, PARTIAL_SECTORS, WAITS, MISSES,
    MEETINGS, ATOMIC_PASSES,
) = range(12)  # fmt: skip
# The columns of a request to L2. Its mask names the line's sectors, FILLED counts the bytes that lanes
# name, and ROW is the access that made it.
PLACE, BLOCK, LINE, MASK, EVENT, FILLED, ATOMICS, ROW = range(8)


class Played(NamedTuple):
    # A row for each place in the code, and one for each request to L2.
    sums: np.ndarray
    requests: Integers
    # For each request: how many it stands for, and the bytes that a block had asked of L2 by then.
    repeats: np.ndarray
    clock: np.ndarray
    # The blocks' numbers in the grid, and the share of the grid that each stands for.
    blocks: Integers
    weights: np.ndarray


def play(
    traces: Sequence[Trace], accesses: Any, capacity_bytes: float, resident: int, in_turn: int
) -> Played:
    """`resident` blocks share the cache, and `in_turn` pass through it in all. `accesses` is by place."""
    sums, first = np.zeros((len(accesses), ATOMIC_PASSES + 1)), 0
    requests, repeats, advances = [], [], []
    blocks = sum(len(trace.blocks) for trace in traces)
    for trace in traces:
        waves = max(1, in_turn // resident)
        parts = max(-(-len(trace.blocks) // resident), min(2, waves, len(trace.blocks)))
        groups = np.array_split(np.arange(len(trace.blocks)), parts)
        sets = max(1, int(capacity_bytes * len(groups[0]) / resident) // (LINE_BYTES * _WAYS))
        costs, is_played = _costs(trace), trace.event <= _LOCAL_WRITE
        frame = _frame(trace)
        runs = np.maximum.accumulate(np.where(trace.event == _RUN, trace.entry, 0))
        for number, group in enumerate(groups):
            if is_cold := number % waves == 0:
                cache = np.zeros((sets, _WAYS), _WAY)
            rows = np.flatnonzero(is_played & (trace.block >= group[0]) & (trace.block <= group[-1]))
            # A warp issues a run's accesses in one go.
            rows = rows[
                np.lexsort((trace.warp[rows], trace.block[rows], trace.event[rows] != _RUN, runs[rows]))
            ]
            columns = trace.event, trace.place, trace.value, trace.access, trace.block
            table = np.stack([each[rows] for each in columns], axis=1)
            table[:, 4] += first
            whole = unrolled(trace, rows, costs[rows], _BUDGET * len(group) / blocks)
            if 1 < parts < waves:
                # Only the first wave finds the cache empty.
                whole.weights[:] *= parts / waves * (1 if is_cold else (waves - 1) / (parts - 1))
            own = _play(table, trace.addresses, frame, whole, accesses, cache, sums)
            asked = SECTORS_IN[own[:, MASK]] * float(SECTOR_BYTES)
            # The trips that were left out ask as much for their cost as those that were played.
            left_out = (np.cumsum(whole.jumps) - whole.jumps) * asked.sum() / costs[rows][whole.order].sum()
            requests.append(own)
            repeats.append(whole.weights[own[:, ROW]])
            advances.append((asked + np.diff(left_out[own[:, ROW]], prepend=0)) / len(group))
        first += len(trace.blocks)
    return Played(
        sums,
        np.concatenate(requests),
        np.concatenate(repeats),
        np.cumsum(np.concatenate(advances)),
        np.concatenate([trace.blocks for trace in traces]),
        np.concatenate([trace.weights for trace in traces]),
    )


def _frame(trace: Trace) -> tuple[int, int]:
    """Where the local memory that a warp uses begins in its span, and its size."""
    local = trace.addresses[trace.access[np.isin(trace.event, (_LOCAL_READ, _LOCAL_WRITE))]]
    lines = local[local >= 0] % LOCAL_SPAN // LINE_BYTES if (local >= 0).any() else np.zeros(1, np.int64)
    return int(lines.min()) * LINE_BYTES, (int(np.ptp(lines)) + 1) * LINE_BYTES


def _costs(trace: Trace) -> Integers:
    """About the sectors of each row."""
    costs, is_access = (
        np.ones(len(trace.event), np.int64),
        (trace.event > _RUN) & (trace.event <= _LOCAL_WRITE),
    )
    changes = np.count_nonzero(np.diff(trace.addresses >> _SECTOR_SHIFT, axis=1), axis=1)
    costs[is_access] = (2 + changes[trace.access[is_access]]) * (1 + trace.value[is_access] // LINE_BYTES)
    return costs


@compiled
def _play(
    table: Integers,
    addresses: Integers,
    frame: tuple[int, int],
    rows: Unrolled,
    accesses: Any,
    cache: Any,
    sums: np.ndarray,
) -> Integers:
    """Add these rows' accesses to `sums`, and return their requests to L2."""
    requests, count = np.empty((len(rows.order) + _MOST_LINES, ROW + 1), np.int64), 0
    lanes, lines, banks = np.empty(WARP, np.int64), np.zeros(_MOST_LINES, _LINE), np.zeros(BANKS, np.int64)
    clock = moment = 1 + cache.last_use.max()
    # The lines of the latest store in this run, the sectors that it wrote in each, and who may join it.
    stored, stored_count, joined = np.zeros((_MOST_LINES, 2), np.int64), 0, 0.0
    looked = missed = 0
    for at, row in enumerate(rows.order):
        event, place, size, block = table[row, 0], table[row, 1], table[row, 2], table[row, 4]
        weight = rows.weights[at]
        # The trips that were left out would have emptied the cache, if they miss as those put back did.
        if (
            at
            and rows.jumps[at - 1] * SECTOR_BYTES * (missed / looked if looked else 1)
            > cache.size * LINE_BYTES
        ):
            for way in cache.reshape(-1):
                way.mask = 0
        if event == _RUN:
            sums[place:size, EXECUTIONS] += weight
            moment, stored_count = clock, 0
            continue
        _find_lanes(lanes, table, addresses, row, rows.periods[at], rows.ahead[at])
        if event >= _LOCAL_READ and rows.ahead[at, 0]:
            _wrap(lanes, addresses[table[row, 3]], frame)
        found, passes = _find_lines(lines, banks, lanes, size, event == _ATOMIC)
        if count + found > len(requests):
            requests = np.concatenate((requests, np.empty_like(requests)))
        own, before, waits = sums[place], count, False
        is_read = event not in (_WRITE, _ATOMIC, _LOCAL_WRITE)
        for line in lines[:found]:
            mask, clock = line.mask, clock + 1
            own[SECTORS] += weight * SECTORS_IN[mask]
            if event == _LOCAL_WRITE or (is_read and not accesses[place].bypasses):
                missing, is_late = _look_up(
                    cache, line, place, accesses[place].due if is_read else 0, clock, moment
                )
                mask, waits = missing if is_read else mask, waits or is_late
                if rows.ahead[at, 0]:
                    looked, missed = looked + 1, missed + (missing != 0)
            if mask:
                atomics = line.passes.sum() if event == _ATOMIC else 0
                request = place, block, line.number, mask, event, line.filled.sum(), atomics, at
                for column, value in enumerate(request):
                    requests[count, column] = value
                sent, sectors = weight, weight * SECTORS_IN[mask]
                for index in range(stored_count if event == _WRITE else 0):
                    if stored[index, 0] == line.number:
                        sent -= weight * joined
                        sectors -= weight * joined * SECTORS_IN[mask & stored[index, 1]]
                own[REQUESTS] += sent
                own[READ_SECTORS if is_read else WRITE_SECTORS] += sectors
                own[ATOMIC_PASSES] += weight * atomics
                for filled in line.filled:
                    is_partial = event in (_WRITE, _LOCAL_WRITE) and 0 < filled < SECTOR_BYTES
                    own[PARTIAL_SECTORS] += is_partial * sectors / SECTORS_IN[mask]
                count += 1
        if event == _WRITE:
            for index in range(found):
                stored[index, 0], stored[index, 1] = lines[index].number, lines[index].mask
            stored_count = found
        joined = _JOINED[stored_count] * (1 if event == _WRITE and size >= 4 else _AFTER_A_LOAD)
        own[PASSES] += weight * passes
        own[MEETINGS] += weight * (waits and event == _LOCAL_WRITE)
        own[LINES] += weight * found
        own[MISSES] += weight * (count > before)
        own[WAITS] += weight * (waits or count > before)
    return requests[:count]


@inlined
def _find_lanes(
    lanes: Integers, table: Integers, addresses: Integers, row: int, periods: Integers, ahead: Integers
) -> None:
    """In a skipped trip, each lane's address goes on by its step between the last two periods."""
    for lane in range(WARP):
        lanes[lane] = addresses[table[row, 3], lane]
    for depth in range(DEEPEST):
        earlier = row - periods[depth]
        is_paired = ahead[depth] and table[earlier, 0] == table[row, 0] and table[earlier, 1] == table[row, 1]
        for lane in range(WARP if is_paired else 0):
            now, before = addresses[table[row, 3], lane], addresses[table[earlier, 3], lane]
            if now >= 0 and before >= 0:
                lanes[lane] += (now - before) * ahead[depth]


@inlined
def _wrap(lanes: Integers, last_seen: Integers, frame: tuple[int, int]) -> None:
    """An index into a local array cannot go on beyond the stack."""
    for lane, seen in enumerate(last_seen):
        if seen >= 0:
            first = seen - seen % LOCAL_SPAN + frame[0]
            lanes[lane] = first + (lanes[lane] - first) % frame[1]


@inlined
def _find_lines(lines: Any, banks: Integers, lanes: Integers, size: int, is_atomic: bool) -> tuple[int, int]:
    """Fill in the lines that the lanes touch. Returns their number, and the passes through the banks.

    A pass serves one group of lanes, whose data fill a line, even if all groups name the same bytes.
    """
    found, highest, passes = 0, -1, 0
    group = WARP if is_atomic or size > SECTOR_BYTES else min(WARP, LINE_BYTES // size)
    banks[:] = 0
    for lane, address in enumerate(lanes):
        if lane % group == 0:
            passes += banks.max()
            banks[:] = 0
        word, equals = address >> 2, 0
        for other in range(lane - lane % group, lane if 0 <= word <= highest else 0):
            equals += lanes[other] >> 2 == word
        highest = max(highest, word)
        # Lanes that name one word are served together, but by an atomic one after the other.
        if address < 0 or (equals and not is_atomic and size >= 4):
            continue
        for each in range(0 if equals and not is_atomic else max(1, min(size, SECTOR_BYTES) >> 2)):
            banks[(word + each) % BANKS] += 1
        for sector in range(address >> _SECTOR_SHIFT, (address + size - 1 >> _SECTOR_SHIFT) + 1):
            index = found - 1
            while index >= 0 and lines[index].number != sector >> 2:
                index -= 1
            if index < 0:
                index, found = found, min(found + 1, _MOST_LINES - 1)
                lines[index].number, lines[index].mask = sector >> 2, 0
                lines[index].passes[:] = lines[index].filled[:] = 0
            line = lines[index]
            line.mask |= 1 << (sector & 3)
            line.filled[sector & 3] += min(size, SECTOR_BYTES)
            line.passes[sector & 3] = max(line.passes[sector & 3], equals + 1)
    return found, passes + banks.max()


@inlined
def _look_up(cache: Any, line: Any, place: int, due: int, clock: int, moment: int) -> tuple[int, bool]:
    """The sectors that were missing, and whether some were asked for since `moment` and have yet to come."""
    # Neighbouring lines take neighbouring sets, from a start that is scattered for each stretch of them.
    start = line.number // len(cache) * _HASH
    ways = cache[(((start ^ start >> 29) * _HASH >> 33 & 0x3FFFFFFF) + line.number) % len(cache)]
    way = ways[0]
    for other in ways:
        if other.number == line.number:
            way = other
            break
        if other.last_use < way.last_use:
            way = other
    if way.number != line.number:
        way.number, way.mask, way.last_fetch = line.number, 0, 0
    if way.last_fetch <= moment:
        way.due[:] = 0
    missing, is_late = line.mask & ~way.mask, False
    for sector in range(4):
        if missing >> sector & 1:
            way.due[sector], way.last_fetch = due, clock
        elif line.mask >> sector & 1:
            is_late = is_late or place < way.due[sector]
    way.mask, way.last_use = way.mask | line.mask, clock
    return missing, is_late
