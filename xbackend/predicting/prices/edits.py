"""The changes to a workload that mends are made of."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from xbackend.isa.sass.control import overlapping
from xbackend.isa.sass.costs import use_of
from xbackend.predicting.paths import RUN, BlockPaths
from xbackend.predicting.workload import Demand, Workload

# What grows with the bytes of an access.
TRAFFIC = (
    "l2_requests", "l2_read_sectors", "l2_write_sectors", "l2_partial_sectors", "dram_read_bytes",
    "dram_write_bytes",
)  # fmt: skip
ATOMICS = ("atomic_passes", "contended_passes", "chained_passes")
VOLUME = (*TRAFFIC, "shared_passes", "l1_passes", "l1_lines", *ATOMICS)


def altered(workload: Workload, demands: Mapping[int, Demand]) -> Workload:
    return replace(workload, demands={**workload.demands, **demands})


def changed(demand: Demand, values: Mapping[str, float]) -> Demand:
    return replace(demand, **values)  # type: ignore[arg-type]


def scaled(demand: Demand, factor: float, names: Sequence[str] = VOLUME) -> Demand:
    return changed(demand, {name: getattr(demand, name) * factor for name in names})


def total(demands: Iterable[Demand], *names: str) -> float:
    """The sum of these fields over an average block."""
    return sum(each.executions * each.kept * getattr(each, name) for each in demands for name in names)


def without(workload: Workload, places: Iterable[int]) -> Workload:
    demands = workload.demands
    return altered(workload, {each: replace(demands[each], kept=0.0) for each in places if each in demands})


def thinned(workload: Workload, shares: Mapping[int, float]) -> Workload:
    """The workload with this share of each instruction left.

    A warp cannot issue part of an instruction, so whole ones go, evenly among those of each pipe.
    """
    owed: defaultdict[str, float] = defaultdict(float)
    dropped = []
    for place in sorted(shares):
        demand = workload.demands[place]
        unit = use_of(demand.instruction.op).unit
        owed[unit] += demand.executions * (1 - shares[place])
        if owed[unit] > demand.executions / 2:
            owed[unit] -= demand.executions
            dropped.append(place)
    return without(workload, dropped)


def pooled(workload: Workload, places: Sequence[int], factor: float) -> Workload:
    """The first of every `factor` accesses is left, and takes on the traffic that the others had with L2."""
    demands, size = {}, max(1, round(factor))
    for start in range(0, len(places), size):
        first, *others = sorted(places[start : start + size])
        group = [workload.demands[each] for each in (first, *others)]
        traffic = {name: total(group, name) / group[0].executions for name in TRAFFIC}
        waits = {
            name: max(getattr(each, name) for each in group) for name in ("waits_for_l2", "waits_for_dram")
        }
        demands[first] = changed(group[0], traffic | waits)
        demands |= {each: replace(workload.demands[each], kept=0.0) for each in others}
    return altered(workload, demands)


def repeated(workload: Workload, places: Iterable[int], times: int) -> Workload:
    """The workload with so many independent copies of each of these instructions. Places move."""
    size = 1 + max(max(workload.demands), *(int(each.rows[:, 2:].max()) for each in workload.paths))
    copies = np.ones(size, np.int64)
    copies[list(places)] = times
    starts = np.concatenate([[0], np.cumsum(copies)])
    demands: dict[int, Demand] = {}
    for place, demand in workload.demands.items():
        instruction, last = demand.instruction, int(starts[place + 1]) - 1
        early = replace(
            demand, instruction=instruction._replace(control=overlapping(instruction.control or 0))
        )
        demands |= dict.fromkeys(range(starts[place], last), early) | {last: demand}

    def moved(block: BlockPaths) -> np.ndarray:
        rows, is_run = block.rows.copy(), block.rows[:, 0] == RUN
        rows[:, 2], rows[is_run, 3] = starts[rows[:, 2]], starts[rows[is_run, 3]]
        return rows

    return _with_paths(replace(workload, demands=demands), moved)


def split(workload: Workload, looping: Iterable[int], parts: int) -> Workload:
    """The workload on so many times the blocks, each with its part of the trips through these places."""
    own = set(looping)

    def shortened(block: BlockPaths) -> np.ndarray:
        rows, kept = block.rows, np.ones(len(block.rows), np.bool_)
        for warp in range(block.warps):
            mine = np.flatnonzero(rows[:, 1] == warp)
            runs = mine[rows[mine, 0] == RUN]
            for place in own.intersection(np.unique(rows[runs, 2]).tolist()):
                trips = runs[rows[runs, 2] == place]
                kept[trips[math.ceil(len(trips) / parts) :]] = False
            # A signal or a wait goes with the run before it.
            kept[mine] = kept[np.maximum.accumulate(np.where(rows[mine, 0] == RUN, mine, 0))]
        return np.asarray(rows[kept])

    demands = {
        place: replace(each, executions=each.executions / parts)
        for place, each in workload.demands.items()
        if place in own
    }
    return _with_paths(replace(altered(workload, demands), blocks=workload.blocks * parts), shortened)


def _with_paths(workload: Workload, rows_of: Callable[[BlockPaths], np.ndarray]) -> Workload:
    paths = []
    for block in workload.paths:
        edited = replace(block, rows=rows_of(block))
        ratio = edited.instructions_held / block.instructions_held
        paths.append(replace(edited, instructions=block.instructions * ratio))
    ratio = sum(each.instructions for each in paths) / sum(each.instructions for each in workload.paths)
    longest = tuple((where, round(length * ratio)) for where, length in workload.longest_warps)
    return replace(workload, paths=tuple(paths), longest_warps=longest)
