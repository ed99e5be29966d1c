"""A workload's time on a card.

The busiest multiprocessor is run on some of its blocks and trips. A second, shorter run gives the slope to
all of them.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from xbackend.model.arch import SECTOR_BYTES
from xbackend.model.card import Card, Constants
from xbackend.model.code.cost import Limiter, PredictedTime
from xbackend.model.launch import cdiv
from xbackend.predicting import multiprocessor as sm
from xbackend.predicting.costs import Table, table_of
from xbackend.predicting.memory_costs import dram_bytes
from xbackend.predicting.paths import RUN, evenly_drawn, legs_of
from xbackend.predicting.work_done import work_done
from xbackend.predicting.workload import Workload

# The warp instructions of the longer run, and its fewest and most waves.
_BUDGET, _FEWEST_WAVES, _MOST_WAVES = 200_000, 3, 24
# A unit that is busy for this share of the time limits the launch.
_LIMITING_SHARE = 0.8
# Blocks that start in time delay nothing, however busy their start keeps the GPU.
_STARTS_SHARE = 0.9
# A block this many times as long as the mean one may end last, wherever it starts.
_UNEVEN = 1.25
# Its last trips have few lanes left, and wait for this share of an average trip's time.
_FEW_LANES = 0.65
_WAITS = {
    sm.FOR_MEMORY: Limiter.MEMORY_LATENCY,
    sm.FOR_A_RESULT: Limiter.DEPENDENCIES,
    sm.AT_A_BARRIER: Limiter.BARRIERS,
}


class Timed(NamedTuple):
    predicted: PredictedTime
    # Each instruction's part of the time, by its place.
    by_place_us: dict[int, float]


class _Run(NamedTuple):
    cycles: float
    # The mean of its blocks' instructions: those that were run, and all.
    instructions: float
    whole_instructions: float
    blame: np.ndarray


def predict(workload: Workload, card: Card) -> Timed:
    values = card.values
    table, in_turn = table_of(workload, values), cdiv(workload.blocks, int(values.multiprocessors))
    resident, cycles_a_us = min(workload.resident_blocks, in_turn), 1e3 * values.clock_ghz
    cycles, blame = _cycles(workload, table, in_turn, resident)
    busy_us = {unit: each.sum() * in_turn / cycles_a_us for unit, each in table.busy.items()}
    busy_us[Limiter.BLOCK_STARTS] = workload.blocks * values.block_start_ns / 1e3
    bulk_us = _slowest_us(workload, values) + max(cycles / cycles_a_us, *busy_us.values())
    running_us = _with_tail(workload, table, bulk_us * cycles_a_us, resident / in_turn) / cycles_a_us
    is_uneven = bulk_us < _LIMITING_SHARE * running_us
    if workload.idle_blocks:
        # They start once the last wave of working blocks has.
        idle_us = workload.idle_blocks * values.block_start_ns / 1e3
        busy_us[Limiter.BLOCK_STARTS] += idle_us
        ends_us = running_us * (1 - resident / in_turn) + idle_us
        running_us = max(running_us, ends_us, busy_us[Limiter.BLOCK_STARTS])
    limiter = Limiter.LONGEST_BLOCK if is_uneven else _limiter(busy_us, running_us, values.launch_us, blame)
    time_us = values.launch_us + running_us
    sectors = sum(
        each.executions * each.kept * (each.l2_read_sectors + each.l2_write_sectors)
        for each in workload.demands.values()
    )
    predicted = PredictedTime(
        gpu=card.name,
        calibrated=card.calibrated,
        time_us=round(float(time_us), 3),
        error=card.error,
        limiter=limiter,
        dram_bytes=round(sum(dram_bytes(workload))),
        l2_bytes=round(sectors * workload.blocks * SECTOR_BYTES),
        busy_us={unit: round(float(each), 3) for unit, each in busy_us.items() if each},
        resident_warps=resident * workload.warps_per_block,
        waves=round(workload.blocks / (workload.resident_blocks * values.multiprocessors), 2),
        multiprocessors_in_use=round(workload.blocks / in_turn, 1),
        work=work_done(workload),
    )
    parts = _parts(workload, table, blame, max(table.busy, key=busy_us.__getitem__), busy_us, running_us)
    return Timed(predicted, {place: float(parts[place] * time_us) for place in workload.demands})


def _slowest_us(workload: Workload, values: Constants) -> float:
    """How much later than an average multiprocessor the slowest gets its last data from DRAM."""
    in_use = min(workload.blocks, values.multiprocessors)
    share = math.log(in_use) / math.log(max(2, values.multiprocessors))
    return values.slowest_read_ns / 1e3 * share if dram_bytes(workload)[0] else 0.0


def _cycles(workload: Workload, table: Table, in_turn: int, resident: int) -> tuple[float, np.ndarray]:
    whole, all_waves = workload.block_instructions, cdiv(in_turn, resident)
    waves = min(_MOST_WAVES, int(_BUDGET / (whole * resident)))
    if waves < min(_FEWEST_WAVES, all_waves):
        # Blocks this long hardly overlap with those that follow them, so one wave stands for all.
        typical = replace(
            workload, paths=(min(workload.paths, key=lambda each: abs(each.instructions - whole)),)
        )
        full, rest = divmod(in_turn, resident)
        wave = _whole_run(typical, table, resident, resident)
        last = _whole_run(typical, table, rest, resident).cycles if rest else 0
        return (full * wave.cycles + last) * whole / wave.whole_instructions, wave.blame
    # Both runs end with the launch's own last wave, which may not be full.
    left_out = max(0, all_waves - waves) * resident
    blocks = in_turn - left_out
    longer = _whole_run(workload, table, blocks, resident)
    # The few blocks that were drawn may do more or less than the average one.
    cycles = longer.cycles * whole / longer.whole_instructions
    if left_out:
        shorter = _whole_run(workload, table, fewer := blocks - waves // 2 * resident, resident)
        slope = (cycles - shorter.cycles * whole / shorter.whole_instructions) / (blocks - fewer)
        cycles += left_out * float(np.clip(slope, 0.5 * cycles / blocks, 1.02 * cycles / blocks))
    return cycles, longer.blame


def _whole_run(workload: Workload, table: Table, count: int, resident: int) -> _Run:
    """So many blocks with all their trips, from runs with fewer if they are too many."""
    share = min(1.0, 2 * _BUDGET / (count * max(each.instructions_held for each in workload.paths)))
    longer = _run(workload, table, count, resident, share)
    slope = rate = longer.cycles / longer.instructions
    if longer.instructions < 0.95 * longer.whole_instructions:
        # The slope leaves out what a block costs once.
        shorter = _run(workload, table, count, resident, share / 3)
        if added := longer.instructions - shorter.instructions:
            slope = float(np.clip((longer.cycles - shorter.cycles) / added, rate / 8, 1.05 * rate))
    return longer._replace(cycles=longer.cycles + slope * (longer.whole_instructions - longer.instructions))


def _with_tail(workload: Workload, table: Table, bulk: float, wave: float) -> float:
    """The cycles until the last block ends, where some are much longer than others.

    `bulk` is the cycles of the work if it were spread evenly, and `wave` the share of it that is resident.
    """
    positions, lengths = np.array(workload.longest_warps).reshape(-1, 2).T
    if not len(lengths) or lengths.max() < _UNEVEN * lengths.mean():
        return bulk
    # Alone, a block has L2 and DRAM to itself.
    alone = table._replace(steps=table.steps.copy())
    for unit in ("l2", "dram", "atomics"):
        alone.steps[unit] = 0
    heaviest = max(workload.paths, key=lambda each: each.instructions)
    share = min(1.0, _BUDGET / 4 / heaviest.instructions_held)
    (longer, more), (shorter, fewer) = (
        (
            _run(replace(workload, paths=(heaviest,)), alone, 1, 1, each).cycles,
            legs_of(heaviest, each).longest_warp,
        )
        for each in (share, share / 2)
    )
    slope = np.clip((longer - shorter) / (more - fewer), 0, longer / more) if more > fewer else longer / more
    lone = _FEW_LANES * np.maximum(longer + slope * (lengths - more), 0)
    crowded = np.maximum(bulk * wave * lengths / lengths.mean(), np.maximum(lone, 1))
    left = 1 - bulk * (1 - np.maximum(positions - wave, 0)) / crowded
    return bulk + max(0.0, float((left * lone).max()))


def _run(workload: Workload, table: Table, count: int, resident: int, share: float) -> _Run:
    drawn = evenly_drawn(np.array([each.weight for each in workload.paths]), count)
    distinct, blocks = np.unique(drawn, return_inverse=True)
    paths = [legs_of(workload.paths[index], share) for index in distinct]
    offsets = np.cumsum([0, *(len(each.legs) for each in paths[:-1])])
    legs = np.concatenate([each.legs for each in paths])
    cycles, blame = sm.run_blocks(
        table.steps,
        table.delays,
        legs,
        np.stack([each.starts for each in paths]) + offsets[:, None],
        blocks,
        resident,
        int(legs[legs[:, 0] != RUN, 1].max(initial=0)) + 1,
    )
    return _Run(
        cycles,
        float(np.mean([paths[index].instructions for index in blocks])),
        float(np.mean([workload.paths[index].instructions for index in drawn])),
        blame,
    )


def _limiter(
    busy_us: dict[Limiter, float], running_us: float, launch_us: float, blame: np.ndarray
) -> Limiter:
    if running_us < launch_us:
        return Limiter.LAUNCH
    if busy_us[Limiter.BLOCK_STARTS] >= _STARTS_SHARE * running_us:
        return Limiter.BLOCK_STARTS
    busy_us = {unit: each for unit, each in busy_us.items() if unit is not Limiter.BLOCK_STARTS}
    # A pipe that takes nearly every instruction says more than the issue slots that it fills.
    busiest = max(busy_us, key=lambda unit: busy_us[unit] * (_LIMITING_SHARE if unit is Limiter.ISSUE else 1))
    causes = blame.sum(axis=0)
    longest = max(_WAITS, key=causes.__getitem__)
    if max(busy_us.values()) >= _LIMITING_SHARE * running_us or causes[sm.AT_A_UNIT] > causes[longest]:
        return busiest
    return _WAITS[longest]


def _parts(
    workload: Workload,
    table: Table,
    blame: np.ndarray,
    busiest: Limiter,
    busy_us: dict[Limiter, float],
    running_us: float,
) -> np.ndarray:
    """Each place's share of the time: its use of the busiest unit, and of the rest the waits it causes."""
    waits = np.zeros(len(blame))
    waits[list(workload.demands)] = blame.sum(axis=1)[list(workload.demands)]
    used, share = table.busy[busiest], busy_us[busiest] / running_us
    parts: np.ndarray = share * used / (used.sum() or 1) + (1 - share) * waits / (waits.sum() or 1)
    return parts
