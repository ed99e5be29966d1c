"""Each target beside what was measured."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import xbackend
from benchmarks.profile.changes import switches_for
from benchmarks.profile.results import MEASURED, PLAIN, PREDICTED, BenchmarkRun, PlainSteps
from benchmarks.profile.running import COMPILED, TRIED_FINDINGS
from xbackend.model.code.names import short_name
from xbackend.model.steps.profile import NO_OPERATION, ProfileFindings
from xbackend.toolchain.demangle import demangle

_ATTRIBUTED, _KERNEL_ERROR, _SLOWDOWN, _SAVING_FACTOR, _STAND_IN_ERROR = 0.98, 0.02, 0.10, 1.5, 0.25


@dataclass(frozen=True)
class TargetScore:
    target: str
    figure: str
    # None if it has not been measured.
    is_met: bool | None
    # Whether it is one of the targets, and not only of interest.
    counts: bool = True


def compare(folder: Path, models: Sequence[str]) -> int:
    """Print the scores. The status is 0 only if every target was measured and met."""
    all_met = True
    for switches in ((), COMPILED):
        for model in models:
            print(model, *switches)
            for score in scores_of(folder, model, switches):
                verdict = {True: "met", False: "MISSED", None: "not measured"}[score.is_met]
                print(f"  {score.target:<34} {verdict if score.counts else f'({verdict})':<15}{score.figure}")
                all_met &= bool(score.is_met) or not score.counts
    return 0 if all_met else 1


def scores_of(folder: Path, model: str, switches: tuple[str, ...]) -> Iterator[TargetScore]:
    measured, predicted = (
        BenchmarkRun(folder, kind, model, switches).profile() for kind in (MEASURED, PREDICTED)
    )
    plain = BenchmarkRun(folder, PLAIN, model, switches).plain()
    if measured:
        yield from _attribution(measured, is_eager=not switches)
    if measured and plain:
        yield from _against_plain(measured, plain)
        for rank in range(0 if switches else min(TRIED_FINDINGS, len(measured.findings))):
            yield _saving(folder, model, measured, plain, rank)
    else:
        yield TargetScore("against the plain script", "", None)
    trace = BenchmarkRun(folder, PLAIN, model, switches).file("full.json")
    if measured and trace.exists():
        yield from _against_trace(measured, xbackend.profile(trace))
    figure = f"~{_device_us(predicted) / 1000:.2f} ms" if predicted else ""
    if predicted and plain:
        error = _device_us(predicted) / plain.device_us - 1
        figure = f"{error:+.1%}: {figure} against {plain.device_us / 1000:.2f} ms"
        yield TargetScore("device time without a GPU", figure, abs(error) <= _STAND_IN_ERROR)
    else:
        yield TargetScore("device time without a GPU", figure, None)


def _device_us(profile: ProfileFindings) -> float:
    return sum(each.time_us for each in profile.calls)


def _attribution(profile: ProfileFindings, is_eager: bool) -> Iterator[TargetScore]:
    named = [each for each in profile.calls if each.operation != NO_OPERATION]
    placed = [each for each in named if each.caller.source or each.caller.modules]
    for target, groups, counts in (("an operation", named, True), ("a line or a module", placed, is_eager)):
        share = sum(each.time_us for each in groups) / _device_us(profile)
        yield TargetScore(f"time with {target}", f"{share:.2%}", share >= _ATTRIBUTED, counts)


def _against_plain(profile: ProfileFindings, plain: PlainSteps) -> Iterator[TargetScore]:
    ours = _by_short_name((each.name, each.time_us) for group in profile.calls for each in group.kernels)
    # torch leaves the longest names mangled.
    readable = demangle(plain.kernels_us)
    theirs = _by_short_name((readable[name], time_us) for name, time_us in plain.kernels_us.items())
    apart = sum(abs(ours[name] - theirs[name]) for name in {*ours, *theirs}) / plain.device_us
    figure = f"{apart:.2%} kernel by kernel, {_device_us(profile) / plain.device_us - 1:+.2%} in all"
    yield TargetScore("against torch.profiler", figure, apart <= _KERNEL_ERROR)
    slowdown = profile.step_us / plain.step_us - 1
    figure = f"{slowdown:+.1%}: {profile.step_us / 1000:.2f} against {plain.step_us / 1000:.2f} ms"
    yield TargetScore("a step's slowdown", figure, slowdown <= _SLOWDOWN)


def _against_trace(live: ProfileFindings, traced: ProfileFindings) -> Iterator[TargetScore]:
    """A trace numbers its modules and names the innermost operations, so classes and phases are compared."""

    def by_class(profile: ProfileFindings) -> Counter[tuple[str, ...]]:
        times_ns: Counter[tuple[str, ...]] = Counter()
        for each in profile.calls:
            classes = (module.class_name for module in each.caller.modules[-1:])
            times_ns[each.phase.value, *classes] += round(1000 * each.time_us)
        return times_ns

    alike = (by_class(live) & by_class(traced)).total() / by_class(live).total()
    yield TargetScore("its trace, by class and phase", f"{alike:.2%} alike", alike >= _ATTRIBUTED, False)


def _by_short_name(times: Iterable[tuple[str, float]]) -> dict[str, float]:
    summed: dict[str, float] = defaultdict(float)
    for name, time_us in times:
        summed[short_name(name)] += time_us
    return summed


def _saving(folder: Path, model: str, profile: ProfileFindings, plain: PlainSteps, rank: int) -> TargetScore:
    finding = profile.findings[rank]
    target, switches = f"finding {rank + 1}: {finding.rule}", switches_for(finding)
    if not (changed := BenchmarkRun(folder, PLAIN, model, switches).plain() if switches else None):
        return TargetScore(target, " ".join(switches) or "train.py has no switch for it", None, not rank)
    predicted_us, saved_us = finding.saves_us or 0.0, plain.step_us - changed.step_us
    figure = (
        f"{' '.join(switches)} saves {saved_us / 1000:.2f} ms of the step and "
        f"{(plain.device_us - changed.device_us) / 1000:.2f} ms of kernels, for ~{predicted_us / 1000:.2f} ms"
    )
    is_right = saved_us / _SAVING_FACTOR <= predicted_us <= saved_us * _SAVING_FACTOR
    return TargetScore(target, figure, is_right, not rank)
