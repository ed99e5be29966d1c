"""What mending each hazard would save: the launch is predicted again without it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from xbackend.analysis.hazards import COUNTED, NARROW, RULES, hazard_of
from xbackend.analysis.hazards.alignment import UNALIGNED, unaligned_argument
from xbackend.analysis.hazards.base import Finding
from xbackend.isa.instruction import Family
from xbackend.model.code.cost import Limiter, PredictedTime
from xbackend.model.code.verdict import Hazard, largest_first
from xbackend.predicting.prices import arithmetic, grids, loads
from xbackend.predicting.prices.launched import Advisory, Launched, Mended
from xbackend.predicting.prices.mends import MENDS, NOT_MODELLED, Unpriced
from xbackend.predicting.timing import predict

# The rules that need a launch, each with the least share of the time for which it is reported. That is
# higher where the remedy has costs of its own, which the mend leaves out.
LAUNCH_RULES: dict[str, tuple[Callable[[Launched], Advisory | None], float]] = {
    "divergence": (arithmetic.divergence, 0.1),
    "division": (arithmetic.division, 0.05),
    "one-element": (loads.one_element, 0.05),
    "few-loads": (loads.few_loads, 0.1),
    "low-reuse": (loads.low_reuse, 0.1),
    "few-blocks": (grids.few_blocks, 0.1),
    "small-blocks": (grids.small_blocks, 0.05),
    "low-occupancy": (grids.low_occupancy, 0.1),
    "last-wave": (grids.last_wave, 0.1),
}
_ARITHMETIC = (Limiter.ISSUE, Limiter.FP32, Limiter.FP16, Limiter.FP64, Limiter.INTEGER, Limiter.SPECIAL)
# From these shares of the time on, a unit's work sets the pace, and leaves nothing else to gain.
_STEADY, _SATURATED = 0.72, 0.9


def priced(hazards: Iterable[Hazard], launched: Launched, origin: str) -> tuple[Hazard, ...]:
    """These hazards with their prices, and those that only this launch shows, the largest saving first."""
    known = [each for each in hazards if not each.advisory]
    found = [_with_price(each, RULES[each.rule](launched.code), launched) for each in known]
    advice = (*_from_counts({each.rule for each in known}, launched, origin), *_advice(launched, origin))
    # In a launch of a few microseconds, every share is large and none matters.
    worthwhile = (each for each in advice if (each.saves_us or 0) >= launched.card.values.launch_us)
    counted = (replace(each, advisory=True, counted=True) for each in worthwhile)
    return largest_first([*_unaligned(found, launched, origin), *found, *counted])


def _unaligned(others: list[Hazard], launched: Launched, origin: str) -> Iterator[Hazard]:
    """It names the cause of any `narrow-access`, so it saves at least as much."""
    if (lost := launched.find_lost_vectors()) and (found := unaligned_argument(launched.code, lost)):
        hazard = replace(hazard_of(UNALIGNED, found, launched.code, origin), advisory=True)
        same = (_with_price(hazard, found, launched), *(each for each in others if each.rule == NARROW))
        largest = max(same, key=lambda each: each.saves_us or 0)
        yield replace(hazard, saves_us=largest.saves_us, share=largest.share)


def _with_price(hazard: Hazard, found: Finding | None, launched: Launched) -> Hazard:
    # The counts may refute what the first warp suggested, or the launch may never get there.
    if found and hazard.rule in NOT_MODELLED:
        is_harmless = not launched.ran(found.positions)
    else:
        is_harmless = not found and hazard.rule in COUNTED
    if is_harmless:
        return replace(hazard, saves_us=0.0, share=0.0, why_unpriced="")
    try:
        if hazard.rule not in MENDS or not found:
            raise Unpriced(NOT_MODELLED.get(hazard.rule, "its instructions were not found in the code"))
        return _saving(hazard, Mended(MENDS[hazard.rule](launched, found)), launched)
    except Unpriced as reason:
        return replace(hazard, saves_us=None, share=None, why_unpriced=str(reason))


def _from_counts(known: set[str], launched: Launched, origin: str) -> Iterator[Hazard]:
    for rule in COUNTED:
        if rule not in known and (found := RULES[rule](launched.code)):
            hazard = _with_price(hazard_of(rule, found, launched.code, origin), found, launched)
            if not hazard.is_minor:
                yield hazard


def _advice(launched: Launched, origin: str) -> Iterator[Hazard]:
    # A kernel that reads the clock is a measurement, and meant to be as it is.
    if launched.code.positions(Family.CLOCK) or launched.predicted.limiter is Limiter.LAUNCH:
        return
    for rule, (find, least_share) in LAUNCH_RULES.items():
        if advice := find(launched):
            hazard = _saving(hazard_of(rule, advice.finding, launched.code, origin), advice.mended, launched)
            if (hazard.share or 0) >= least_share:
                yield hazard


def _running_us(before: PredictedTime, after: PredictedTime, floor_us: float) -> float:
    """The mended launch's time. Where arithmetic set the pace, its busiest unit stays about as busy.

    The compiler would schedule the mended code anew, so its old stall counts and waits say little.
    """
    busiest, running_us = max(before.busy_us, key=before.busy_us.__getitem__), after.time_us - floor_us
    pace = before.busy_us[busiest] / (before.time_us - floor_us)
    if busiest not in _ARITHMETIC or pace < _STEADY or after.waves < before.waves:
        return running_us
    paced_us = max(after.busy_us.values()) / pace
    return paced_us if after.limiter is before.limiter and pace > _SATURATED else min(paced_us, running_us)


def _saving(hazard: Hazard, mended: Mended, launched: Launched) -> Hazard:
    before_us, floor_us = launched.predicted.time_us, launched.card.values.launch_us
    after = predict(mended.workload, mended.card or launched.card).predicted
    running_us = _running_us(launched.predicted, after, floor_us)
    saves_us = max(0.0, before_us - floor_us - running_us * mended.work)
    return replace(hazard, saves_us=round(saves_us, 3), share=round(saves_us / before_us, 4), why_unpriced="")
