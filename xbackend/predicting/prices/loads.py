"""Threads that ask for too little at a time, or for the same data again and again."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from xbackend.analysis.addresses.in_flight import in_flight
from xbackend.analysis.hazards.base import Finding
from xbackend.isa.formulas import WARP
from xbackend.isa.instruction import Family, Space
from xbackend.model.arch import SECTOR_BYTES
from xbackend.model.code.cost import Limiter
from xbackend.model.code.shape import Pattern
from xbackend.predicting.prices.edits import altered, repeated, scaled, total
from xbackend.predicting.prices.grids import streaming_accesses
from xbackend.predicting.prices.launched import Advisory, Launched, Mended
from xbackend.predicting.prices.mends import TOGETHER, by_array
from xbackend.predicting.workload import Demand

_WIDEST_BITS = 128
# A reduction writes at most this share of what it reads.
_REDUCED = 1 / 8
# A word that is loaded this many times is worth keeping, if there is a load for every few multiply-adds.
_OFTEN, _FEW_USES = 8, 2
# A unit that is busy for this share of the time nearly limits the launch.
_NEARLY = 0.6


def one_element(launched: Launched) -> Advisory | None:
    """The mended thread loads whole vectors, works on each of their elements, and computes one index."""
    code, workload, counts = launched.code, launched.workload, launched.counts
    # A scalar that all threads read is read once either way.
    patterns = {use.position: use.pattern for use in code.memory}
    accesses = [each for each in launched.global_accesses if patterns.get(each) is not Pattern.BROADCAST]
    loads = [each for each in accesses if code.ops[each].family is Family.LOAD]
    written = sum(counts[each].ideal_global_sectors for each in accesses if each not in loads)
    reduces = written < _REDUCED * sum(counts[each].ideal_global_sectors for each in loads)
    widened = loads if reduces else accesses
    # What is shared or done in a loop would change in its own way, but for a reduction's last steps.
    is_plain = not launched.ran(code.positions(Family.WARP, Family.ATOMIC)) and not any(
        each.shared_wavefronts or launched.times(place) > 2 for place, each in counts.items()
    )
    if launched.predicted.limiter is Limiter.ATOMICS or launched.launch.local_sectors:
        return None
    # As in a softmax or a norm, each warp hands one value to its block.
    reduces_rows = launched.ran(code.positions(Family.WARP)) and any(
        code.ops[each].space is Space.SHARED and patterns.get(each) is Pattern.BROADCAST
        for each in launched.ran(code.positions(Family.STORE))
    )
    if not (widened and (is_plain or reduces or reduces_rows) and _is_one_dense_element(launched, widened)):
        return None
    bits = max(code.ops[each].bits for each in widened)
    factor = _WIDEST_BITS // bits
    if factor < 2 or workload.blocks < factor * launched.multiprocessors:
        return None
    wide = altered(workload, {each: scaled(workload.demands[each], factor) for each in widened})
    mended = repeated(replace(wide, blocks=workload.blocks // factor), _fed_by(launched, loads), factor)
    message = f"each thread moves just one {bits}-bit piece of an array, so few bytes are in flight"
    return Advisory(
        Finding(message, launched.costliest(widened), size=_WIDEST_BITS // 8, severity=factor),
        Mended(mended, work=workload.blocks / (mended.blocks * factor)),
    )


def _is_one_dense_element(launched: Launched, accesses: list[int]) -> bool:
    def is_dense(place: int) -> bool:
        counts, size = launched.counts[place], WARP * launched.code.ops[place].bits // 8
        return size / 2 < counts.global_sectors * SECTOR_BYTES / counts.instructions <= size + SECTOR_BYTES

    groups = by_array(launched, accesses)
    return all(sum(map(launched.times, each)) <= 1.01 for each in groups) and all(map(is_dense, accesses))


def _fed_by(launched: Launched, loads: list[int]) -> list[int]:
    """What a thread computes from these loads before it stores or shares it. All of it, if it loads none."""
    code, found, pending = launched.code, set[int](), list(loads)
    if not loads:
        return launched.ran(code.positions(Family.FP32, Family.FP64, Family.SPECIAL, Family.CONVERT))
    while pending:
        for reader in code.definitions.readers(pending.pop()):
            if reader not in found and not (code.ops[reader].space or code.ops[reader].family is Family.WARP):
                found.add(reader)
                pending.append(reader)
    calls = (code.flow.called_blocks.get(code.flow.block_of[each], ()) for each in found)
    return launched.ran([*found, *(each for body in calls for each in code.flow.positions(body))])


def few_loads(launched: Launched) -> Advisory | None:
    """The mended loop issues the loads of several trips before it waits for any."""
    code, workload, values = launched.code, launched.workload, launched.card.values
    if launched.predicted.limiter is not Limiter.MEMORY_LATENCY:
        return None
    synchronised = {code.flow.loop_at(each) for each in code.positions(Family.SYNC)}
    loads = [
        each
        for each in streaming_accesses(launched)
        if code.ops[each].family is Family.LOAD and code.flow.loop_at(each) not in synchronised
    ]
    if not loads:
        return None
    loop = code.flow.loop_at(loads[0])
    own = sum(code.ops[each].bits for each in loads if code.flow.loop_at(each) is loop) // 8
    at_once = min([own, *sorted(each.bytes for each in in_flight(code) if each.in_loop)[-1:]])
    flying = at_once * WARP * launched.predicted.resident_warps
    latency_ns = values.l2_latency / values.clock_ghz + values.dram_latency_ns + values.dram_queue_ns
    needed = values.dram_gb_s * latency_ns / values.multiprocessors
    # Beyond a few vectors, more loads would only take a thread's registers.
    if flying > 2 * needed or at_once > TOGETHER * _WIDEST_BITS // 8:
        return None
    message = (
        f"a thread has {at_once} bytes of loads in flight and a multiprocessor {flying / 1024:.2g} KiB, "
        "too few to hide the wait for memory"
    )
    together = {each: replace(scaled(workload.demands[each], TOGETHER), kept=1 / TOGETHER) for each in loads}
    return Advisory(Finding(message, loads, size=TOGETHER), Mended(altered(workload, together)))


def low_reuse(launched: Launched) -> Advisory | None:
    """The mended thread makes the same loads, and computes several results from them."""
    code, workload, flops = launched.code, launched.workload, launched.launch.flops
    products = sum(flops.get(each, 0) for each in ("fp32", "fp64", "fp16", "bf16")) / 2
    # A load takes issue slots too, so those may run out just before its unit does.
    predicted, units = launched.predicted, (Limiter.L1, Limiter.L2, Limiter.SHARED)
    is_bound = predicted.limiter in units or (
        predicted.limiter is Limiter.ISSUE
        and any(predicted.busy_us.get(each, 0) > _NEARLY * predicted.time_us for each in units)
    )
    if not (is_bound and products and workload.blocks >= TOGETHER) or code.positions(Family.TENSOR):
        return None
    if not (reloaded := max(_reloaded(launched), default=None)):
        return None
    words = reloaded.bytes / (8 if flops.get("fp64", 0) > products else 4)
    if not 1 / _FEW_USES <= words / products <= TOGETHER:
        return None
    larger = {each: _for_several_results(workload.demands[each]) for each in launched.global_accesses}
    fewer = replace(altered(workload, larger), blocks=workload.blocks // TOGETHER)
    message = (
        f"it loads {reloaded.bytes / products:.3g} bytes of {reloaded.space} memory for each multiply-add, "
        f"and each word {reloaded.times:,.0f} times"
    )
    return Advisory(
        Finding(message, launched.costliest(reloaded.loads), (reloaded.space.value,), TOGETHER),
        Mended(
            repeated(fewer, _fed_by(launched, reloaded.loads), TOGETHER),
            work=workload.blocks / (fewer.blocks * TOGETHER),
        ),
    )


class _Reloaded(NamedTuple):
    bytes: float
    times: float
    space: Space
    loads: list[int]


def _reloaded(launched: Launched) -> Iterator[_Reloaded]:
    """The memories from which the lanes load far more than was brought there."""
    code, workload, shared = launched.code, launched.workload, launched.ran(launched.code.shared)
    gathers = {use.position for use in code.memory if use.pattern is Pattern.GATHER}

    def moved(places: Iterable[int]) -> float:
        return sum(launched.counts[each].active_lanes * code.ops[each].bits / 8 for each in places)

    fetched = workload.blocks * total(workload.demands.values(), "dram_read_bytes")
    staged = moved(each for each in shared if code.ops[each].family is not Family.LOAD)
    staged += launched.predicted.l2_bytes if code.positions(Family.ASYNC_COPY) else 0
    for space, accesses, brought in (
        (Space.GLOBAL, launched.global_accesses, fetched),
        (Space.SHARED, shared, staged),
    ):
        loads = [each for each in accesses if code.ops[each].family is Family.LOAD and each not in gathers]
        if brought and (size := moved(loads)) >= _OFTEN * brought:
            yield _Reloaded(size, size / brought, space, loads)


def _for_several_results(demand: Demand) -> Demand:
    """Every result is still written, and DRAM still gives as much in all."""
    if demand.instruction.op.family is not Family.LOAD:
        return scaled(demand, TOGETHER)
    least = TOGETHER * demand.dram_read_bytes / SECTOR_BYTES / (demand.l2_read_sectors or 1)
    larger = scaled(demand, min(TOGETHER, max(1.0, least)), ["l2_requests", "l2_read_sectors"])
    return scaled(larger, TOGETHER, ["dram_read_bytes"])
