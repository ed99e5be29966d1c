"""Launches whose grid or block does not suit the GPU."""

import math
from dataclasses import replace

from xbackend.analysis.hazards.base import Finding, address_arithmetic
from xbackend.isa.formulas import WARP
from xbackend.isa.instruction import Family
from xbackend.model.card import Constant
from xbackend.model.code.cost import Limiter
from xbackend.model.words import count
from xbackend.predicting.prices.edits import split
from xbackend.predicting.prices.launched import Advisory, Launched, Mended

WAITS = (Limiter.MEMORY_LATENCY, Limiter.DEPENDENCIES, Limiter.BARRIERS)
_USUAL_WARPS, _FEWEST_TRIPS, _LOW_OCCUPANCY, _FULL_ENOUGH = 8, 2, 0.34, 0.9


def streaming_accesses(launched: Launched) -> list[int]:
    """The global loads and copies in loops, the costliest first, unless one chases pointers."""
    code, demands = launched.code, launched.workload.demands
    copies = (each for each in launched.ran(code.positions(Family.ASYNC_COPY)) if demands[each].l2_requests)
    looping = [
        each
        for each in (*launched.global_accesses, *copies)
        if code.flow.loop_at(each) and launched.times(each) >= 2 * _FEWEST_TRIPS
    ]
    loads = [each for each in looping if code.ops[each].family is Family.LOAD][:4]
    return (
        [] if any(each in address_arithmetic(code, [each]) for each in loads) else launched.costliest(looping)
    )


def few_blocks(launched: Launched) -> Advisory | None:
    workload, room = launched.workload, launched.workload.resident_blocks * launched.multiprocessors
    if room < 2 * workload.blocks or not (accesses := streaming_accesses(launched)):
        return None
    parts = min(room // workload.blocks, int(launched.times(accesses[0])) // _FEWEST_TRIPS)
    looping = (each for each in workload.demands if launched.times(each) >= parts)
    idle = launched.multiprocessors - workload.blocks
    effect = (
        f"{idle} of {launched.multiprocessors} multiprocessors stay idle"
        if idle > 0
        else f"a multiprocessor has {launched.predicted.resident_warps} warps to hide latency with"
    )
    message = f"the grid has {count(workload.blocks, 'block')} where the GPU holds {room:,}, so {effect}"
    finding = Finding(message, accesses, size=parts * workload.blocks, severity=parts)
    return Advisory(finding, Mended(split(workload, looping, parts)))


def small_blocks(launched: Launched) -> Advisory | None:
    """Several small blocks that start at once stand for a large one."""
    workload, card, predicted = launched.workload, launched.card, launched.predicted
    merged, starting_us = _USUAL_WARPS // workload.warps_per_block, predicted.busy_us[Limiter.BLOCK_STARTS]
    if merged < 2 or starting_us < predicted.time_us / 2 or not (held := launched.held(merged=merged).blocks):
        return None
    interval = Constant(card.values.block_start_ns / merged, "")
    message = (
        f"{workload.blocks:,} blocks of {math.prod(launched.launch.launch.block)} threads "
        f"take {starting_us / predicted.time_us:.0%} of the time just to start"
    )
    return Advisory(
        Finding(message, [], size=merged * workload.warps_per_block * WARP, severity=merged),
        Mended(
            replace(workload, resident_blocks=held * merged),
            replace(card, constants={**card.constants, "block_start_ns": interval}),
        ),
    )


def low_occupancy(launched: Launched) -> Advisory | None:
    workload, held = launched.workload, launched.held()
    causes = tuple(each for each in held.limiters if each in ("registers", "shared memory"))
    # Kernels for tensor cores hide latency by their own pipelines, and need their large tiles.
    is_candidate = launched.predicted.limiter in WAITS and not launched.code.positions(Family.TENSOR)
    if not (
        is_candidate and causes and held.share <= _LOW_OCCUPANCY and launched.predicted.waves > _FULL_ENOUGH
    ):
        return None
    # The registers may be those of an unaligned argument's narrow loads.
    if (lost := launched.find_lost_vectors()) and launched.held(
        registers=lost.registers
    ).blocks > held.blocks:
        return None
    message = (
        f"its {' and '.join(causes)} let only {held.warps} warps share a multiprocessor "
        f"({held.share:.0%} occupancy), and they mostly wait"
    )
    if launched.predicted.waves <= 1:
        # A grid that was sized to fill the GPU would grow with the room.
        if not (accesses := streaming_accesses(launched)):
            return None
        trips = launched.times(accesses[0]) / 2
        workload = split(workload, (each for each in workload.demands if launched.times(each) >= trips), 2)
    roomier = replace(workload, resident_blocks=2 * workload.resident_blocks)
    return Advisory(Finding(message, [], causes), Mended(roomier))


def last_wave(launched: Launched) -> Advisory | None:
    """The mended launch has only the full waves, and does the rest at their pace."""
    workload, wave = launched.workload, launched.workload.resident_blocks * launched.multiprocessors
    # Where a unit is kept busy, fewer blocks on a multiprocessor run faster, and only idle ones are a loss.
    if workload.blocks <= wave or launched.predicted.limiter not in WAITS:
        wave = launched.multiprocessors
    full, rest = divmod(workload.blocks, wave)
    is_nearly_full = workload.blocks > _FULL_ENOUGH * (full + 1) * wave
    if not (full and rest) or is_nearly_full or launched.predicted.limiter in (Limiter.DRAM, Limiter.L2):
        return None
    message = f"after {count(full, 'full wave')} of {wave:,} blocks, the last has only {rest:,}"
    return Advisory(
        Finding(message, [], size=wave),
        Mended(replace(workload, blocks=full * wave), work=workload.blocks / (full * wave)),
    )
