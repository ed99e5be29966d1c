"""Find the costs with which the cycle model comes closest to measured loops."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from xbackend.analysis.code import Code
from xbackend.analysis.timing.cycles import always_run, steps_of
from xbackend.analysis.timing.warp import WarpStep, steady_trip
from xbackend.errors import ToolError
from xbackend.model.code.calibration import Calibration, Cost

_ROUNDS = 4
_START = Cost(interval=1, latency=18, read_latency=8)
_JUMPS = (-8, -2, -1, 1, 2, 3, 8, 32)
_LONGEST, _WIDEST_FORWARDING, _LONG_LOOP = 1000, 12, 100

Probe = tuple[Sequence[WarpStep], float]


def fit(codes: Mapping[str, Code], measured: Mapping[str, float], origin: Calibration) -> Calibration:
    """Fit a calibration to the measured cycles.

    Each cost is tuned in turn, on the probes that it affects, until none improves.
    """
    probes = {name: (_steps(name, code), measured[name]) for name, code in codes.items()}
    kinds = sorted({step.kind for steps, _ in probes.values() for step in steps if step.kind})
    scored = {step.kind for steps, _ in probes.values() for step in steps if step.control.sets_scoreboard}
    costs = {kind: _START if kind in scored else Cost() for kind in kinds}
    lengths = sorted({len(steps) for steps, _ in probes.values()})
    best = replace(
        origin, costs=costs, branch=8, conflict=2, longest_loop=lengths[-1], cached_instructions=lengths[-1]
    )
    plain = [probe for probe in probes.values() if not any(step.control.sets_scoreboard for step in probe[0])]
    for _ in range(_ROUNDS):
        before = best
        for name in ("branch", "next_line"):
            best = _tune(best, plain, getattr(best, name), partial(_with_field, name))
        best = _tune_forwarding(best, plain)
        best = _tune_refill(best, [probe for probe in plain if len(probe[0]) > _LONG_LOOP])
        for kind in kinds:
            # Nearly all probes hold the common kinds, and those are best seen without scoreboards.
            own = [
                probe
                for probe in (probes.values() if kind in scored else plain)
                if any(step.kind == kind for step in probe[0])
            ]
            names = (
                ("latency", "interval", "read_latency") if kind in scored else ("hold", "lead", "interval")
            )
            for name in names:
                best = _tune(
                    best,
                    own,
                    getattr(best.costs[kind], name),
                    partial(_with_cost, kind, name),
                    name == "interval",
                )
        conflicting = [probe for probe in probes.values() if any(step.conflicts for step in probe[0])]
        best = _tune(best, conflicting, best.conflict, partial(_with_field, "conflict"))
        if best == before:
            break
    errors = _errors(best, probes.values())
    return replace(
        best,
        probes=dict(measured),
        mean_error=round(sum(errors) / len(errors), 4),
        worst_error=round(max(errors), 4),
    )


def _steps(name: str, code: Code) -> list[WarpStep]:
    if len(code.flow.loops) != 1:
        raise ToolError(
            f"the compiler left {len(code.flow.loops)} loops in the calibration probe {name}, not one"
        )
    return steps_of(code, always_run(code, code.flow.loops[0]), at_least=False)


def _errors(calibration: Calibration, probes: Iterable[Probe]) -> list[float]:
    return [abs(steady_trip(steps, calibration).cycles - cycles) / cycles for steps, cycles in probes]


def _with_field(name: str, calibration: Calibration, value: int) -> Calibration:
    return replace(calibration, **{name: value})  # type: ignore[arg-type]


def _with_cost(kind: str, name: str, calibration: Calibration, value: int) -> Calibration:
    return replace(
        calibration, costs={**calibration.costs, kind: replace(calibration.costs[kind], **{name: value})}
    )


def _tune(
    calibration: Calibration,
    probes: Sequence[Probe],
    value: int,
    change: Callable[[Calibration, int], Calibration],
    prefer_larger: bool = False,
) -> Calibration:
    """The calibration with one figure moved from `value` to where the probes' error is least.

    Ties go to the smaller value. A unit's interval needs `prefer_larger`: stall counts already cover it, so
    any smaller one fits as well as the true one.
    """
    scores: dict[int, tuple[float, int]] = {}
    while probes:
        for each in {
            value,
            *(value + jump for jump in _JUMPS if 0 <= value + jump <= _LONGEST),
        } - scores.keys():
            scores[each] = (
                round(sum(_errors(change(calibration, each), probes)), 4),
                -each if prefer_larger else each,
            )
        if (better := min(scores, key=scores.__getitem__)) == value:
            break
        value = better
    return change(calibration, value)


def _tune_forwarding(calibration: Calibration, probes: Sequence[Probe]) -> Calibration:
    """The best window. Among equals, the nearest to the usual one wins."""
    short = [each for each in probes if len(each[0]) <= _LONG_LOOP]
    windows = sorted(range(_WIDEST_FORWARDING + 1), key=lambda each: abs(each - Calibration.forwarding))
    return min(
        (replace(calibration, forwarding=each) for each in windows),
        key=lambda each: round(sum(_errors(each, short)), 4),
    )


def _tune_refill(calibration: Calibration, probes: Sequence[Probe]) -> Calibration:
    sizes = sorted({len(steps) for steps, _ in probes})
    tuned = (
        _tune(
            replace(calibration, cached_instructions=size),
            probes,
            calibration.refill,
            partial(_with_field, "refill"),
        )
        for size in sizes
    )
    return min(tuned, key=lambda each: sum(_errors(each, probes)), default=calibration)
