"""Instructions that a launch executes far more often than its results need."""

from xbackend.analysis.hazards.base import Finding
from xbackend.analysis.hazards.divisions import divisions
from xbackend.isa.formulas import WARP
from xbackend.isa.instruction import Family
from xbackend.predicting.prices.edits import thinned, without
from xbackend.predicting.prices.launched import Advisory, Launched, Mended

# Code diverges if at most this share of a warp's lanes runs it. It is priced from this share of instructions.
_FEW_LANES, _LEAST_SHARE = 0.7, 0.1
# One lane drives these for its whole block.
_BY_ONE_LANE = (Family.ASYNC_COPY, Family.TENSOR, Family.SYNC)


def divergence(launched: Launched) -> Advisory | None:
    """The mended launch has the same lanes' work in full warps. Its accesses stay as they are."""
    code, counts, flow = launched.code, launched.counts, launched.code.flow
    if code.positions(Family.TENSOR) or 0 not in counts:
        return None
    full = counts[0].active_lanes / counts[0].instructions
    elected = {
        flow.block_of[each] for each in code.positions(*_BY_ONE_LANE) if code.ops[each].opcode[0] == "U"
    }
    shares = {
        place: share
        for place, each in counts.items()
        if (share := each.active_lanes / each.instructions / full) <= _FEW_LANES
        and flow.block_of[place] not in elected
        # What a block does once, in one warp, cannot be packed any closer.
        and launched.workload.demands[place].executions > 1
        and not _retries(launched, place)
    }
    issued = sum(counts[each].instructions for each in shares)
    if issued < _LEAST_SHARE * launched.launch.instructions:
        return None
    lanes = sum(counts[each].active_lanes for each in shares) / issued
    places = sorted(shares, key=lambda each: -counts[each].instructions * (1 - shares[each]))
    loop = flow.loop_at(places[0])
    in_trips = loop is not None and flow.blocks[loop.header].start in shares
    why = (
        "lanes leave a loop at different trips" if in_trips else "the lanes of a warp take different branches"
    )
    message = (
        f"{why}, so {issued / launched.launch.instructions:.0%} of the instructions "
        f"run with {lanes:.0f} of {WARP} lanes on average"
    )
    packed = {each: share for each, share in shares.items() if not code.ops[each].space}
    return Advisory(
        Finding(message, places, ("loop",) if in_trips else (), severity=round(full / lanes, 1)),
        Mended(thinned(launched.workload, packed)),
    )


def _retries(launched: Launched, place: int) -> bool:
    """Whether it lies in the loop of an atomic that lanes try until they succeed."""
    code = launched.code
    loop = code.flow.loop_at(place)
    swaps = (
        each for each in code.positions(Family.ATOMIC) if {"CAS", "CAST"} & set(code.ops[each].modifiers)
    )
    return loop is not None and any(code.flow.loop_at(each) is loop for each in swaps)


def division(launched: Launched) -> Advisory | None:
    found = [each for each in divisions(launched.code) if each.position in launched.counts]
    if not found:
        return None
    found.sort(key=lambda each: -launched.times(each.position))
    times = {
        kind: sum(launched.times(each.position) for each in found if each.is_integer == (kind == "integer"))
        for kind in ("integer", "float")
    }
    kinds = tuple(
        kind
        for kind in sorted(times, key=lambda kind: -times[kind])
        if times[kind] > sum(times.values()) / 10
    )
    if sum(times.values()) < 0.5:
        return None
    names = {"integer": "integer", "float": "IEEE float"}
    counted = " and ".join(f"{max(1, round(times[kind])):,} {names[kind]}" for kind in kinds)
    noun = "division" if counted.startswith("1 ") and len(kinds) == 1 else "divisions"
    message = f"each thread makes {counted} {noun} by a run-time value, at 10 to 20 instructions each"
    return Advisory(
        Finding(message, [each.position for each in found], kinds),
        Mended(without(launched.workload, set().union(*(each.needless for each in found)))),
    )
