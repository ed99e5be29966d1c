"""A workload's demands as cycles of a card's units."""

import math
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from xbackend.isa.instruction import Family
from xbackend.isa.sass.costs import use_of
from xbackend.model.arch import SECTOR_BYTES
from xbackend.model.card import Constants
from xbackend.model.code.cost import Limiter
from xbackend.model.launch import cdiv
from xbackend.predicting import multiprocessor as sm
from xbackend.predicting.pipes import PIPES, Fields, bank_reads, scheduling
from xbackend.predicting.workload import Demand, Workload

_SECTORS_IN_A_LINE = 4
# In shuffles. MATCH takes two for each distinct value, which is not counted.
_WARP_ROUNDS = {"MATCH": 32, "REDUX": 2}
# By the instructions that a launch runs, the factor on a first fetch. The nearest caches keep short code.
_FETCH_COSTS = (1024, 2048, 6144, 8192), (0.2, 1, 1.3, 4.5)
# The same by the instructions in steady use, for each later fetch; and the share that no other warp hides.
_REFETCH_COSTS, _REFETCH_SHARE = ((1900, 4096), (0, 1.3)), 0.3
# An atomic whose result is used takes so many times as long.
_WITH_RESULT = 1.4
# The least share of their sum that L2's reads and writes take together.
_OVERLAPPED = 0.75
# The cycles for a load that finds its line still on its way, and is served again when it has come.
_REPLAY = 0.35
_FLOATS = frozenset(("F16x2", "BF16x2", "F32", "F32x2", "F32x4", "F64"))


class Table(NamedTuple):
    # A `multiprocessor.STEP` for each place in the code.
    steps: np.ndarray
    delays: sm.Delays
    # For each unit, the cycles for which it is busy with each instruction of one block.
    busy: dict[Limiter, np.ndarray]


class _Shares(NamedTuple):
    """The busiest multiprocessor's cycles for a nanosecond of a common unit, and for a byte of DRAM."""

    nanosecond: float
    dram_read: float
    dram_write: float


def dram_bytes(workload: Workload) -> tuple[float, float]:
    """What the launch reads and writes."""
    demands = workload.demands.values()
    read, written = (
        workload.blocks * sum(each.executions * each.kept * getattr(each, name) for each in demands)
        for name in ("dram_read_bytes", "dram_write_bytes")
    )
    return read, written


def table_of(workload: Workload, card: Constants) -> Table:
    size = 1 + max(max(workload.demands), *(int(each.rows[:, 3].max()) for each in workload.paths))
    steps, executions, is_shared = np.zeros(size, sm.STEP), np.zeros(size), np.zeros(size, np.bool_)
    # A followed block may have run code that the counts have rounded away.
    for name in ("writes", "reads", "awaits"):
        steps[name] = sm.NO_SCOREBOARD
    shares, names = _shares(workload, card), sm.STEP.names or ()
    reused: dict[tuple[int, int], int] = {}
    for place, demand in sorted(workload.demands.items()):
        fields = (
            scheduling(demand, card)
            | _memory(demand, card, shares)
            | bank_reads(demand.instruction.op, reused)
        )
        fields["is_once"] = demand.executions <= workload.warps_per_block * 1.01
        fields["latency"] += _spread(demand, card)
        steps[place] = tuple(fields[name] for name in names)
        executions[place], is_shared[place] = demand.executions * demand.kept, not demand.l1_lines
    _hold_back_by_fetches(steps, executions, card)
    _overlap_in_l2(steps, executions)
    return Table(steps, _delays(card, len(workload.demands)), _busy(steps, executions, is_shared))


def _hold_back_by_fetches(steps: Any, executions: np.ndarray, card: Constants) -> None:
    """Code that outgrows the multiprocessor's cache is fetched again on each way through it."""
    hot = executions.sum() ** 2 / (executions @ executions)
    wait = card.first_fetch * np.interp(hot, *_REFETCH_COSTS)
    steps["stall"] = np.maximum(steps["stall"], 1 + wait)
    steps["issue"] = np.maximum(steps["issue"], 1 + wait * _REFETCH_SHARE)


def _overlap_in_l2(steps: Any, executions: np.ndarray) -> None:
    """Reads and writes take different ways to L2, so together they cost less than their sum."""
    if both := steps["l2"] @ executions:
        reads = steps["l2"] @ (executions * (steps["port_in"] > 0)) / both
        steps["l2"] *= max(reads, 1 - reads, _OVERLAPPED)


def _delays(card: Constants, instructions: int) -> sm.Delays:
    cycles = (
        card.block_start_ns * card.multiprocessors * card.clock_ghz,
        card.block_turnover,
        card.warp_start,
        card.first_fetch * np.interp(instructions, *_FETCH_COSTS),
        card.branch,
        card.barrier,
        card.l2_latency,
        max(0, card.dram_latency_ns - card.dram_jitter_ns) * card.clock_ghz,
        card.dram_jitter_ns * card.clock_ghz,
        card.dram_queue_ns * card.clock_ghz,
    )
    return sm.Delays(*map(float, cycles))


def _shares(workload: Workload, card: Constants) -> _Shares:
    nanosecond = card.clock_ghz * workload.blocks / cdiv(workload.blocks, int(card.multiprocessors))
    read, written = dram_bytes(workload)
    # A launch ends before its last writes reach DRAM, which is slower while it turns between the two ways.
    leaving = max(0.0, written - card.l2_dirty_share * card.l2_bytes)
    mixed = min(read, leaving)

    def cycles(size: float, share: float) -> float:
        peak_bytes = mixed / card.dram_mixed_share + (size - mixed) / share
        return peak_bytes / card.dram_gb_s * nanosecond

    return _Shares(
        nanosecond,
        cycles(read, card.dram_read_share) / (read or 1),
        cycles(leaving, card.dram_write_share) / (written or 1),
    )


def _memory(demand: Demand, card: Constants, shares: _Shares) -> Fields:
    read = demand.l2_read_sectors * SECTOR_BYTES
    sectors = max(0.0, demand.l2_write_sectors + demand.l2_partial_sectors * (card.partial_sector_share - 1))
    written = demand.l2_write_sectors * SECTOR_BYTES
    if read:
        l2_ns = _l2_ns(demand.l2_requests, demand.l2_read_sectors, card.l2_read_request_ns, card.l2_read_gb_s)
        l2_ns *= 1 - demand.in_common * card.l2_merged_share
    elif demand.atomic_passes:
        l2_ns = (
            demand.atomic_passes
            * card.atomic_ns
            * (
                _WITH_RESULT
                if demand.instruction.op.opcode != "RED" and demand.instruction.op.opcode.startswith("ATOM")
                else 1
            )
        )
    else:
        l2_ns = _l2_ns(demand.l2_requests, sectors, card.l2_write_request_ns, card.l2_write_gb_s)
    is_float = not _FLOATS.isdisjoint(demand.instruction.op.modifiers)
    atomic_ns = max(
        l2_ns * bool(demand.atomic_passes) + demand.contended_passes * card.contended_atomic_ns,
        demand.chained_passes * card.float_atomic_ns if is_float else 0.0,
    )
    dram = demand.dram_read_bytes * shares.dram_read + demand.dram_write_bytes * shares.dram_write
    return {
        "load_store": _load_store(demand, card),
        "port_in": read / card.port_read_bytes_a_cycle,
        "port_out": max(demand.l2_requests * card.port_request, written / card.port_write_bytes_a_cycle),
        "l2": l2_ns * shares.nanosecond,
        "atomics": atomic_ns * shares.nanosecond,
        "dram": dram * (1 + demand.scattered * (card.dram_scatter - 1)),
        "waits_for_l2": demand.waits_for_l2,
        "waits_for_dram": demand.waits_for_dram,
    }


def _l2_ns(requests: float, sectors: float, lone_ns: float, gb_s: float) -> float:
    """A request's cost rises evenly, from that of a lone sector to that of a whole line."""
    further_ns = max(0.0, _SECTORS_IN_A_LINE * SECTOR_BYTES / gb_s - lone_ns) / (_SECTORS_IN_A_LINE - 1)
    return requests * lone_ns + (sectors - requests) * further_ns


def _load_store(demand: Demand, card: Constants) -> float:
    """Its cycles in the unit that serves shared memory, L1 and shuffles."""
    op = demand.instruction.op
    passes = demand.shared_passes * (card.shared_atomic if op.family is Family.ATOMIC else 1)
    if demand.l1_passes:
        passes += demand.l1_passes
    if use_of(op).unit != "lsu":
        return passes
    if op.family is Family.WARP:
        return card.shuffle * _WARP_ROUNDS.get(op.opcode, 1)
    if not demand.l1_lines:
        return max(passes, card.shared_issue)
    # Looking lines up and passing through the banks overlap, but not fully where they take about as long.
    cycles = max(math.cbrt(passes**3 + (demand.l1_lines * card.l1_line) ** 3), card.l1_issue)
    if not demand.l1_passes or demand.l2_write_sectors:
        return cycles
    return cycles + max(demand.l2_requests * card.l1_fill, demand.waits_for_l2 * _REPLAY)


def _spread(demand: Demand, card: Constants) -> float:
    """How much longer it waits, on average, for the slowest of its lines."""
    waits = demand.waits_for_l2
    return card.l2_spread * math.log2(max(1.0, demand.l2_requests / waits)) * waits if waits else 0.0


def _busy(steps: Any, executions: np.ndarray, is_shared: np.ndarray) -> dict[Limiter, np.ndarray]:
    """Where several units are reported as one, the busiest of them counts."""
    units = defaultdict(list)
    for number, name in enumerate(PIPES.values()):
        if name:
            units[name].append(steps["pipe_cycles"] * (steps["pipe"] == number) / sm.SCHEDULERS)
    units[Limiter.ISSUE] += [steps[name] / sm.SCHEDULERS for name in ("issue", "even_bank", "odd_bank")]
    # Shared memory and L1 are one unit, which is named after its larger user.
    load_store = steps["load_store"]
    mostly_shared = 2 * load_store @ (executions * is_shared) > load_store @ executions
    units[Limiter.SHARED] = [load_store * (mostly_shared | is_shared)]
    units[Limiter.L1] = [load_store * ((not mostly_shared) | ~is_shared)]
    units[Limiter.L2] = [steps[name] for name in ("port_in", "port_out", "l2")]
    units[Limiter.DRAM], units[Limiter.ATOMICS] = [steps["dram"]], [steps["atomics"]]
    return {name: max((each * executions for each in own), key=np.sum) for name, own in units.items()}
