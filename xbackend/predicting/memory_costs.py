"""What an access costs in L1, on the way to L2, in L2 and in DRAM."""

import math
from typing import Any, NamedTuple

import numpy as np

from xbackend.isa.instruction import Family
from xbackend.isa.sass.costs import use_of
from xbackend.model.arch import SECTOR_BYTES
from xbackend.model.card import Constants
from xbackend.model.launch import cdiv
from xbackend.predicting.pipes import Fields
from xbackend.predicting.workload import SECTORS_A_LINE, Demand, Workload

# In shuffles. MATCH takes two for each distinct value, which is not counted.
_WARP_ROUNDS = {"MATCH": 32, "REDUX": 2}
# An atomic whose result is used takes so many times as long.
_WITH_RESULT = 1.4
# The least share of their sum that L2's reads and writes take together.
_OVERLAPPED = 0.75
# The cycles for a load that finds its line still on its way, and is served again when it has come.
_REPLAY = 0.35
# How much longer DRAM takes for sectors that reach L2 in several parts.
_IN_PARTS = 0.2
_FLOATS = frozenset(("F16x2", "BF16x2", "F32", "F32x2", "F32x4", "F64"))


class Shares(NamedTuple):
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


def shares_of(workload: Workload, card: Constants) -> Shares:
    nanosecond = card.clock_ghz * workload.blocks / cdiv(workload.blocks, int(card.multiprocessors))
    read, written = dram_bytes(workload)
    # A launch ends before its last writes reach DRAM, which is slower while it turns between the two ways.
    leaving = max(0.0, written - card.l2_dirty_share * card.l2_bytes)
    mixed = min(read, leaving)

    def cycles(size: float, share: float) -> float:
        peak_bytes = mixed / card.dram_mixed_share + (size - mixed) / share
        return peak_bytes / card.dram_gb_s * nanosecond

    return Shares(
        nanosecond,
        cycles(read, card.dram_read_share) / (read or 1),
        cycles(leaving, card.dram_write_share) / (written or 1),
    )


def memory_fields(demand: Demand, card: Constants, shares: Shares) -> Fields:
    """The fields of its `multiprocessor.STEP` that concern memory."""
    read, written = demand.l2_read_sectors * SECTOR_BYTES, demand.l2_write_sectors * SECTOR_BYTES
    l2_ns = _in_l2_ns(demand, card)
    in_parts = demand.l2_partial_sectors / demand.l2_write_sectors if demand.l2_write_sectors else 0.0
    dram = demand.dram_read_bytes * shares.dram_read
    dram += demand.dram_write_bytes * shares.dram_write * (1 + _IN_PARTS * in_parts)
    return {
        "load_store": _load_store(demand, card),
        "port_in": read / card.port_read_bytes_a_cycle,
        "port_out": max(demand.l2_requests * card.port_request, written / card.port_write_bytes_a_cycle),
        "l2": l2_ns * shares.nanosecond,
        "atomics": _contended_ns(demand, card, l2_ns) * shares.nanosecond if demand.atomic_passes else 0.0,
        "dram": dram * (1 + demand.scattered * (card.dram_scatter - 1)),
        "waits_for_l2": demand.waits_for_l2,
        "waits_for_dram": demand.waits_for_dram,
    }


def _in_l2_ns(demand: Demand, card: Constants) -> float:
    if demand.l2_read_sectors:
        alone = _requests_ns(
            demand.l2_requests, demand.l2_read_sectors, card.l2_read_request_ns, card.l2_read_gb_s
        )
        return alone * (1 - demand.in_common * card.l2_merged_share)
    if demand.atomic_passes:
        has_result = demand.instruction.op.opcode.startswith("ATOM")
        return demand.atomic_passes * card.atomic_ns * (_WITH_RESULT if has_result else 1)
    sectors = max(0.0, demand.l2_write_sectors + demand.l2_partial_sectors * (card.partial_sector_share - 1))
    return _requests_ns(demand.l2_requests, sectors, card.l2_write_request_ns, card.l2_write_gb_s)


def _contended_ns(demand: Demand, card: Constants, spread_ns: float) -> float:
    """The busiest unit has its own atomics beside its share of all, and floats wait for the last sum."""
    is_float = not _FLOATS.isdisjoint(demand.instruction.op.modifiers)
    return max(
        spread_ns + demand.contended_passes * card.contended_atomic_ns,
        demand.chained_passes * card.float_atomic_ns if is_float else 0.0,
    )


def _requests_ns(requests: float, sectors: float, lone_ns: float, gb_s: float) -> float:
    """A request's cost rises evenly, from that of a lone sector to that of a whole line."""
    further_ns = max(0.0, SECTORS_A_LINE * SECTOR_BYTES / gb_s - lone_ns) / (SECTORS_A_LINE - 1)
    return requests * lone_ns + (sectors - requests) * further_ns


def _load_store(demand: Demand, card: Constants) -> float:
    """Its cycles in the unit that serves shared memory, L1 and shuffles."""
    op = demand.instruction.op
    passes = demand.shared_passes * (card.shared_atomic if op.family is Family.ATOMIC else 1)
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
        # A store to a line that is on its way holds up every access behind it.
        return cycles + demand.meets_a_fetch * card.l2_latency
    return cycles + max(demand.l2_requests * card.l1_fill, demand.waits_for_l2 * _REPLAY)


def slowest_line(demand: Demand, card: Constants) -> float:
    """How much longer it waits, on average, for the slowest of its lines."""
    waits = demand.waits_for_l2
    return card.l2_spread * math.log2(max(1.0, demand.l2_requests / waits)) * waits if waits else 0.0


def overlap_in_l2(steps: Any, executions: np.ndarray) -> None:
    """Reads and writes take different ways to L2, so together they cost less than their sum."""
    if both := steps["l2"] @ executions:
        reads = steps["l2"] @ (executions * (steps["port_in"] > 0)) / both
        steps["l2"] *= max(reads, 1 - reads, _OVERLAPPED)
